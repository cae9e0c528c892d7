# Recording and alerting rules for cpcd-exporter(8).
groups:
  - name: cpcd-cpu
    rules:
      - record: instance:cpcd_cpu_events:rate5m
        expr: sum without (cpu) (rate(cpcd_cpu_events_total[5m]))
      - record: instance:cpcd_instructions_per_cycle:ratio_rate5m
        expr: |
          instance:cpcd_cpu_events:rate5m{event="instructions"}
          / ignoring (event) (instance:cpcd_cpu_events:rate5m{event="cycles"} > 0)
      - record: instance:cpcd_misses_per_instruction:ratio_rate5m
        expr: |
          instance:cpcd_cpu_events:rate5m{event=~".+-misses"}
          / ignoring (event) group_left () (instance:cpcd_cpu_events:rate5m{event="instructions"} > 0)
      - record: instance:cpcd_coverage:ratio_rate5m
        expr: |
          sum without (cpu) (rate(cpcd_cpu_event_running_seconds_total[5m]))
          / (sum without (cpu) (rate(cpcd_cpu_event_enabled_seconds_total[5m])) > 0)

  - name: cpcd-cgroup
    rules:
      - record: cgroup:cpcd_cgroup_events:rate5m
        expr: rate(cpcd_cgroup_events_total[5m])
      - record: cgroup:cpcd_instructions_per_cycle:ratio_rate5m
        expr: |
          cgroup:cpcd_cgroup_events:rate5m{event="instructions"}
          / ignoring (event) (cgroup:cpcd_cgroup_events:rate5m{event="cycles"} > 0)
      - record: cgroup:cpcd_misses_per_instruction:ratio_rate5m
        expr: |
          cgroup:cpcd_cgroup_events:rate5m{event=~".+-misses"}
          / ignoring (event) group_left () (cgroup:cpcd_cgroup_events:rate5m{event="instructions"} > 0)
      - record: cgroup:cpcd_coverage:ratio_rate5m
        expr: |
          rate(cpcd_cgroup_event_running_seconds_total[5m])
          / (rate(cpcd_cgroup_event_enabled_seconds_total[5m]) > 0)

  # A workload is a pod, a job, a container outside any pod, or else an innermost cgroup, so none contains another.
  # Names are looked up over a range, since a rate outlasts its series.
  - name: cpcd-workload
    rules:
      - record: cgroup:cpcd_cgroup_info:disjoint
        expr: |
          max by (instance, cgroup, kind, unit, pod_uid, container_id, slurm_job) (max_over_time(cpcd_cgroup_info[5m]))
          unless on (instance, cgroup) max_over_time(cpcd_cgroup_overlap[5m])
      # From kube-state-metrics, of which there may be several copies, or none.
      - record: pod_uid:kube_pod_info:names
        expr: |
          topk by (pod_uid) (1, max by (pod_uid, namespace, pod) (
            label_replace(max_over_time(kube_pod_info{uid!=""}[10m]), "pod_uid", "$1", "uid", "(.+)")))
      # The first name that applies.
      - record: cgroup:cpcd_workload:info
        expr: |
          max by (instance, cgroup, workload, namespace, pod) (
            label_join(
              cgroup:cpcd_cgroup_info:disjoint * on (pod_uid) group_left (namespace, pod) pod_uid:kube_pod_info:names,
              "workload", "/", "namespace", "pod")
            or on (instance, cgroup)
            label_replace(cgroup:cpcd_cgroup_info:disjoint{pod_uid!=""}, "workload", "pod $1", "pod_uid", "(.+)")
            or on (instance, cgroup)
            label_replace(cgroup:cpcd_cgroup_info:disjoint{slurm_job!=""}, "workload", "job $1", "slurm_job", "(.+)")
            or on (instance, cgroup)
            label_replace(
              cgroup:cpcd_cgroup_info:disjoint{container_id!=""}, "workload", "container $1", "container_id", "(.{12}).*")
            or on (instance, cgroup)
            label_replace(cgroup:cpcd_cgroup_info:disjoint{kind="unit"}, "workload", "$1", "unit", "(.+)")
            or on (instance, cgroup)
            label_replace(cgroup:cpcd_cgroup_info:disjoint, "workload", "$1", "cgroup", "(.+)"))
      - record: workload:cpcd_events:rate5m
        expr: |
          sum by (instance, workload, namespace, pod, event, mode) (
            rate(cpcd_cgroup_events_total[5m])
            * on (instance, cgroup) group_left (workload, namespace, pod) cgroup:cpcd_workload:info)
      - record: workload:cpcd_cpus_in_use:rate5m
        expr: |
          sum by (instance, workload, namespace, pod) (
            max by (instance, cgroup) (rate(cpcd_cgroup_clock_seconds_total[5m]))
            * on (instance, cgroup) group_left (workload, namespace, pod) cgroup:cpcd_workload:info)
      - record: workload:cpcd_instructions_per_cycle:ratio_rate5m
        expr: |
          workload:cpcd_events:rate5m{event="instructions"}
          / ignoring (event) (workload:cpcd_events:rate5m{event="cycles"} > 0)
      - record: instance:cpcd_cache_misses:rate5m
        expr: sum by (instance, mode) (rate(cpcd_cpu_events_total{event="cache-misses"}[5m]))
      - record: workload:cpcd_cache_miss_share:ratio_rate5m
        expr: |
          sum without (event) (workload:cpcd_events:rate5m{event="cache-misses"})
          / on (instance, mode) group_left () (instance:cpcd_cache_misses:rate5m > 0)

  # The past is the three hours up to a quarter of an hour ago.
  - name: cpcd-neighbours
    interval: 1m
    rules:
      # 1 is as usual. It is left out for a workload that is under half an hour old.
      - record: workload:cpcd_instructions_per_cycle:ratio_to_past
        expr: |
          workload:cpcd_instructions_per_cycle:ratio_rate5m
          / (
            (sum_over_time(workload:cpcd_events:rate5m{event="instructions"}[3h] offset 15m) > 0)
            / ignoring (event) (sum_over_time(workload:cpcd_events:rate5m{event="cycles"}[3h] offset 15m) > 0))
          and workload:cpcd_instructions_per_cycle:ratio_rate5m offset 30m
      # In misses a second. The time before a workload started counts as time without misses.
      - record: workload:cpcd_cache_misses:rise
        expr: |
          sum without (event) (
            workload:cpcd_events:rate5m{event="cache-misses"}
            - sum_over_time(workload:cpcd_events:rate5m{event="cache-misses"}[3h] offset 15m)
              / on (instance, mode) group_left () count_over_time(instance:cpcd_cache_misses:rate5m[3h] offset 15m)
            or workload:cpcd_events:rate5m{event="cache-misses"})
      # On each host, the workload whose misses have risen most, if it has a fifth of them. The value is its share.
      - record: instance:cpcd_likeliest_neighbour:share
        expr: |
          max by (instance, neighbour) (label_replace(
            workload:cpcd_cache_miss_share:ratio_rate5m > 0.2
            and topk by (instance) (1, workload:cpcd_cache_misses:rise > 0),
            "neighbour", "$1", "workload", "(.+)"))
      # A workload whose own misses have risen most is not the victim of another.
      - alert: CpcdNoisyNeighbour
        expr: |
          (
            workload:cpcd_instructions_per_cycle:ratio_to_past < 0.75
            and ignoring (event) workload:cpcd_events:rate5m{event="cycles"} > 1e8
            unless on (instance, workload)
            label_replace(instance:cpcd_likeliest_neighbour:share, "workload", "$1", "neighbour", "(.+)")
          )
          * on (instance) group_left (neighbour) group by (instance, neighbour) (instance:cpcd_likeliest_neighbour:share)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.workload }} on {{ $labels.instance }} is slowed down, most likely by {{ $labels.neighbour }}"
          description: >-
            It retires {{ $value | humanizePercentage }} of its usual instructions per cycle, and that neighbour's cache
            misses have risen most. Run cpcctl stat -G CGROUP -A there to see whether the two share CPUs.

  - name: cpcd-alerts
    rules:
      - alert: CpcdExporterDown
        expr: up{job="cpcd"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The exporter on {{ $labels.instance }} does not answer"
          description: Run systemctl status cpcd-exporter there.
      - alert: CpcdDown
        expr: cpcd_up == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "The daemon on {{ $labels.instance }} does not answer"
          description: Its counters stand still. Run systemctl status cpcd there.
      - alert: CpcdLowCoverage
        expr: instance:cpcd_coverage:ratio_rate5m < 0.25
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.event }} on {{ $labels.instance }} is counted {{ $value | humanizePercentage }} of the time"
          description: The rest is estimated. Run cpcctl status there to see who holds the counters.
      - alert: CpcdEventNotCounted
        expr: |
          cpcd_exporter_event_error{origin="configured"}
          or cpcd_exporter_event_error{cause!~"invalid-event|not-supported"}
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.event }} is not counted per {{ $labels.target }} on {{ $labels.instance }} ({{ $labels.cause }})"
          description: Run journalctl -u cpcd-exporter there for the remedy.
      - alert: CpcdSeriesMissing
        expr: cpcd_exporter_series_dropped > 0 or cpcd_exporter_cgroups_refused > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The exporter on {{ $labels.instance }} leaves out CPUs or cgroups"
          description: Sums are too low. Run journalctl -u cpcd-exporter there for the limit that was reached.
      - alert: CpcdCountsLost
        expr: increase(cpcd_losses_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "Counts per {{ $labels.target }} on {{ $labels.instance }} may be too low ({{ $labels.cause }})"
          description: The series cpcd_incomplete names the CPUs and cgroups, and cpcctl(1) explains the cause.
      - alert: CpcdGlobMatchesNothing
        expr: cpcd_exporter_cgroups_matched{glob!=""} == 0
        for: 1h
        labels:
          severity: info
        annotations:
          summary: "No cgroup on {{ $labels.instance }} matches {{ $labels.glob }}"
          description: Compare it with what systemd-cgls shows there.
      - alert: CpcdTotalsNotWritten
        expr: cpcd_exporter_totals_pending > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The exporter on {{ $labels.instance }} cannot write its totals"
          description: They are lost if it stops. Run journalctl -u cpcd-exporter there for the cause.
      - alert: CpcdLostRecords
        expr: rate(cpcd_lost_records_total[5m]) > 0
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "The daemon on {{ $labels.instance }} keeps losing context-switch records"
          description: Counts of tasks and cgroups have less coverage.
