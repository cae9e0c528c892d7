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
      - alert: CpcdLostRecords
        expr: rate(cpcd_lost_records_total[5m]) > 0
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "The daemon on {{ $labels.instance }} keeps losing context-switch records"
          description: Counts of tasks and cgroups have less coverage.
