# Run with: promtool test rules cpcd.rules.test.yml
rule_files:
  - cpcd.rules.yml
evaluation_interval: 1m

tests:
  - name: ratios are of sums over CPUs, and stay within one mode
    interval: 1m
    input_series:
      - {series: 'cpcd_cpu_events_total{instance="a",cpu="0",event="cycles",mode="all"}', values: 0+6000x10}
      - {series: 'cpcd_cpu_events_total{instance="a",cpu="1",event="cycles",mode="all"}', values: 0+18000x10}
      - {series: 'cpcd_cpu_events_total{instance="a",cpu="0",event="instructions",mode="all"}', values: 0+30000x10}
      - {series: 'cpcd_cpu_events_total{instance="a",cpu="1",event="instructions",mode="all"}', values: 0+18000x10}
      - {series: 'cpcd_cpu_events_total{instance="a",cpu="0",event="instructions",mode="user"}', values: 0+60x10}
      - {series: 'cpcd_cpu_events_total{instance="a",cpu="0",event="cache-misses",mode="all"}', values: 0+6000x10}
      - {series: 'cpcd_cpu_events_total{instance="a",cpu="1",event="branch-misses",mode="all"}', values: 0+3000x10}
    promql_expr_test:
      - expr: instance:cpcd_instructions_per_cycle:ratio_rate5m + 0
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="a",mode="all"}', value: 2}
      - expr: instance:cpcd_misses_per_instruction:ratio_rate5m + 0
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="a",event="cache-misses",mode="all"}', value: 0.125}
          - {labels: '{instance="a",event="branch-misses",mode="all"}', value: 0.0625}

  - name: an idle cgroup has no ratios
    interval: 1m
    input_series:
      - {series: 'cpcd_cgroup_events_total{cgroup="/db",event="cycles"}', values: 0+12000x10}
      - {series: 'cpcd_cgroup_events_total{cgroup="/db",event="instructions"}', values: 0+6000x10}
      - {series: 'cpcd_cgroup_events_total{cgroup="/db",event="cache-misses"}', values: 0+1500x10}
      - {series: 'cpcd_cgroup_event_enabled_seconds_total{cgroup="/db",event="cycles"}', values: 0+60x10}
      - {series: 'cpcd_cgroup_event_running_seconds_total{cgroup="/db",event="cycles"}', values: 0+45x10}
      - {series: 'cpcd_cgroup_events_total{cgroup="/idle",event="cycles"}', values: 7+0x10}
      - {series: 'cpcd_cgroup_events_total{cgroup="/idle",event="instructions"}', values: 7+0x10}
      - {series: 'cpcd_cgroup_events_total{cgroup="/idle",event="cache-misses"}', values: 7+0x10}
      - {series: 'cpcd_cgroup_event_enabled_seconds_total{cgroup="/idle",event="cycles"}', values: 1+0x10}
      - {series: 'cpcd_cgroup_event_running_seconds_total{cgroup="/idle",event="cycles"}', values: 1+0x10}
    promql_expr_test:
      - expr: cgroup:cpcd_instructions_per_cycle:ratio_rate5m + 0
        eval_time: 10m
        exp_samples:
          - {labels: '{cgroup="/db"}', value: 0.5}
      - expr: cgroup:cpcd_misses_per_instruction:ratio_rate5m + 0
        eval_time: 10m
        exp_samples:
          - {labels: '{cgroup="/db",event="cache-misses"}', value: 0.25}
      - expr: cgroup:cpcd_coverage:ratio_rate5m + 0
        eval_time: 10m
        exp_samples:
          - {labels: '{cgroup="/db",event="cycles"}', value: 0.75}

  - name: low coverage
    interval: 1m
    input_series:
      - {series: 'cpcd_cpu_event_enabled_seconds_total{instance="a",cpu="0",event="cycles"}', values: 0+60x30}
      - {series: 'cpcd_cpu_event_running_seconds_total{instance="a",cpu="0",event="cycles"}', values: 0+6x30}
      - {series: 'cpcd_cpu_event_enabled_seconds_total{instance="b",cpu="0",event="cycles"}', values: 0+60x30}
      - {series: 'cpcd_cpu_event_running_seconds_total{instance="b",cpu="0",event="cycles"}', values: 0+30x30}
    alert_rule_test:
      - {alertname: CpcdLowCoverage, eval_time: 10m}
      - alertname: CpcdLowCoverage
        eval_time: 25m
        exp_alerts:
          - exp_labels: {instance: a, event: cycles, severity: warning}
            exp_annotations:
              summary: cycles on a is counted 10% of the time
              description: The rest is estimated. Run cpcctl status there to see who holds the counters.

  - name: an outage alerts, and a restart does not
    interval: 1m
    input_series:
      - {series: 'cpcd_up{instance="a"}', values: 1 0+0x9}
      - {series: 'cpcd_up{instance="b"}', values: 1+0x8 0 1}
      - {series: 'up{job="cpcd",instance="c"}', values: 0+0x10}
      - {series: 'up{job="node",instance="d"}', values: 0+0x10}
    alert_rule_test:
      - alertname: CpcdDown
        eval_time: 9m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: The daemon on a does not answer
              description: Its counters stand still. Run systemctl status cpcd there.
      - alertname: CpcdExporterDown
        eval_time: 9m
        exp_alerts:
          - exp_labels: {job: cpcd, instance: c, severity: warning}
            exp_annotations:
              summary: The exporter on c does not answer
              description: Run systemctl status cpcd-exporter there.

  - name: gaps alert, except for default events that the host lacks
    interval: 1m
    input_series:
      - series: 'cpcd_exporter_event_error{instance="a",event="cycles",target="cpu",cause="not-supported",origin="default"}'
        values: 1+0x20
      - series: 'cpcd_exporter_event_error{instance="b",event="cycles",target="cpu",cause="denied",origin="default"}'
        values: 1+0x20
      - series: 'cpcd_exporter_event_error{instance="c",event="cylces",target="cpu",cause="invalid-event",origin="configured"}'
        values: 1+0x20
      - {series: 'cpcd_exporter_series_dropped{instance="a"}', values: 0+0x20}
      - {series: 'cpcd_exporter_cgroups_refused{instance="a"}', values: 3+0x20}
      - {series: 'cpcd_lost_records_total{instance="a"}', values: 0+100x20}
      - {series: 'cpcd_lost_records_total{instance="b"}', values: 0 100+0x19}
    alert_rule_test:
      - alertname: CpcdEventNotCounted
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: b, event: cycles, target: cpu, cause: denied, origin: default, severity: warning}
            exp_annotations:
              summary: cycles is not counted per cpu on b (denied)
              description: Run journalctl -u cpcd-exporter there for the remedy.
          - exp_labels: {instance: c, event: cylces, target: cpu, cause: invalid-event, origin: configured, severity: warning}
            exp_annotations:
              summary: cylces is not counted per cpu on c (invalid-event)
              description: Run journalctl -u cpcd-exporter there for the remedy.
      - alertname: CpcdSeriesMissing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: The exporter on a leaves out CPUs or cgroups
              description: Sums are too low. Run journalctl -u cpcd-exporter there for the limit that was reached.
      - alertname: CpcdLostRecords
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: a, severity: info}
            exp_annotations:
              summary: The daemon on a keeps losing context-switch records
              description: Counts of tasks and cgroups have less coverage.

  - name: a single loss alerts for a while
    interval: 1m
    input_series:
      - {series: 'cpcd_losses_total{instance="a",cause="table-full",target="cgroup"}', values: 0+0x4 1+0x25}
      - {series: 'cpcd_losses_total{instance="a",cause="cpu-offline",target="cpu"}', values: 0+0x30}
    alert_rule_test:
      - alertname: CpcdCountsLost
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: a, cause: table-full, target: cgroup, severity: warning}
            exp_annotations:
              summary: Counts per cgroup on a may be too low (table-full)
              description: The series cpcd_incomplete names the CPUs and cgroups, and cpcctl(1) explains the cause.
      - {alertname: CpcdCountsLost, eval_time: 30m}

  - name: workloads have names, and nested cgroups count once
    interval: 1m
    input_series:
      - {series: 'cpcd_cgroup_info{instance="a",cgroup="/k",kind="other"}', values: 1+0x10}
      - {series: 'cpcd_cgroup_events_total{instance="a",cgroup="/k",event="cache-misses"}', values: 0+900x10}
      - {series: 'cpcd_cgroup_info{instance="a",cgroup="/k/p1",kind="pod",pod_uid="u1"}', values: 1+0x10}
      - {series: 'cpcd_cgroup_events_total{instance="a",cgroup="/k/p1",event="cache-misses"}', values: 0+60x10}
      - {series: 'cpcd_cgroup_info{instance="a",cgroup="/k/p1/c",kind="container",pod_uid="u1",container_id="c"}', values: 1+0x10}
      - {series: 'cpcd_cgroup_events_total{instance="a",cgroup="/k/p1/c",event="cache-misses"}', values: 0+60x10}
      - {series: 'cpcd_cgroup_info{instance="a",cgroup="/k/p2/c",kind="container",pod_uid="u2",container_id="c"}', values: 1+0x10}
      - {series: 'cpcd_cgroup_events_total{instance="a",cgroup="/k/p2/c",event="cache-misses"}', values: 0+60x10}
      - {series: 'cpcd_cgroup_info{instance="a",cgroup="/k/p2/d",kind="container",pod_uid="u2",container_id="d"}', values: 1+0x10}
      - {series: 'cpcd_cgroup_events_total{instance="a",cgroup="/k/p2/d",event="cache-misses"}', values: 0+60x10}
      - {series: 'cpcd_cgroup_info{instance="a",cgroup="/j",kind="job",slurm_job="7"}', values: 1+0x10}
      - {series: 'cpcd_cgroup_events_total{instance="a",cgroup="/j",event="cache-misses"}', values: 0+180x10}
      - {series: 'cpcd_cgroup_info{instance="a",cgroup="/d",kind="container",container_id="0123456789abcdef"}', values: 1+0x10}
      - {series: 'cpcd_cgroup_events_total{instance="a",cgroup="/d",event="cache-misses"}', values: 0+240x10}
      - {series: 'cpcd_cgroup_info{instance="a",cgroup="/s",kind="unit",unit="db.service"}', values: 1+0x10}
      - {series: 'cpcd_cgroup_events_total{instance="a",cgroup="/s",event="cache-misses"}', values: 0+300x10}
      - {series: 'cpcd_cgroup_info{instance="a",cgroup="/x",kind="other"}', values: 1+0x10}
      - {series: 'cpcd_cgroup_events_total{instance="a",cgroup="/x",event="cache-misses"}', values: 0+360x10}
      - {series: 'cpcd_cgroup_overlap{instance="a",cgroup="/k"}', values: 1+0x10}
      - {series: 'cpcd_cgroup_overlap{instance="a",cgroup="/k/p1/c"}', values: 1+0x10}
      - {series: 'kube_pod_info{instance="ksm1",uid="u1",namespace="shop",pod="web"}', values: 1+0x10}
      - {series: 'kube_pod_info{instance="ksm2",uid="u1",namespace="shop",pod="web"}', values: 1+0x10}
      - {series: 'cpcd_cpu_events_total{instance="a",cpu="0",event="cache-misses"}', values: 0+960x10}
      - {series: 'cpcd_cpu_events_total{instance="a",cpu="1",event="cache-misses"}', values: 0+960x10}
    promql_expr_test:
      - expr: round(32 * workload:cpcd_cache_miss_share:ratio_rate5m, 0.01)
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="a",workload="shop/web",namespace="shop",pod="web"}', value: 1}
          - {labels: '{instance="a",workload="pod u2"}', value: 2}
          - {labels: '{instance="a",workload="job 7"}', value: 3}
          - {labels: '{instance="a",workload="container 0123456789ab"}', value: 4}
          - {labels: '{instance="a",workload="db.service"}', value: 5}
          - {labels: '{instance="a",workload="/x"}', value: 6}

  # After an hour, db halves its instructions per cycle on both hosts. On a, batch starts then; big always missed more.
  # On b, only the misses of db itself rise. The workload idle slows down too, but hardly runs.
  - name: the victim is named with the neighbour whose misses rose
    interval: 1m
    input_series:
      - {series: 'cpcd_cgroup_info{instance="a",cgroup="/db",kind="unit",unit="db"}', values: 1+0x120}
      - {series: 'cpcd_cgroup_info{instance="a",cgroup="/big",kind="unit",unit="big"}', values: 1+0x120}
      - {series: 'cpcd_cgroup_info{instance="a",cgroup="/batch",kind="unit",unit="batch"}', values: _x60 1+0x60}
      - {series: 'cpcd_cgroup_info{instance="a",cgroup="/idle",kind="unit",unit="idle"}', values: 1+0x120}
      - {series: 'cpcd_cgroup_events_total{instance="a",cgroup="/db",event="cycles"}', values: 0+6e10x120}
      - {series: 'cpcd_cgroup_events_total{instance="a",cgroup="/db",event="instructions"}', values: 0+12e10x60 726e10+6e10x59}
      - {series: 'cpcd_cgroup_events_total{instance="a",cgroup="/db",event="cache-misses"}', values: 0+600x60 37200+1200x59}
      - {series: 'cpcd_cgroup_events_total{instance="a",cgroup="/big",event="cache-misses"}', values: 0+9000x120}
      - {series: 'cpcd_cpu_events_total{instance="a",cpu="0",event="cache-misses"}', values: 0+9600x60 592200+16200x59}
      - {series: 'cpcd_cgroup_info{instance="b",cgroup="/db",kind="unit",unit="db"}', values: 1+0x120}
      - {series: 'cpcd_cgroup_info{instance="b",cgroup="/big",kind="unit",unit="big"}', values: 1+0x120}
      - {series: 'cpcd_cgroup_events_total{instance="b",cgroup="/db",event="cycles"}', values: 0+6e10x120}
      - {series: 'cpcd_cgroup_events_total{instance="b",cgroup="/db",event="instructions"}', values: 0+12e10x60 726e10+6e10x59}
      - {series: 'cpcd_cgroup_events_total{instance="b",cgroup="/db",event="cache-misses"}', values: 0+600x60 42000+6000x59}
      - {series: 'cpcd_cgroup_events_total{instance="b",cgroup="/big",event="cache-misses"}', values: 0+9000x120}
      - {series: 'cpcd_cpu_events_total{instance="b",cpu="0",event="cache-misses"}', values: 0+9600x60 591000+15000x59}
      - {series: 'cpcd_cgroup_events_total{instance="a",cgroup="/batch",event="cache-misses"}', values: _x60 0+6000x60}
      - {series: 'cpcd_cgroup_events_total{instance="a",cgroup="/idle",event="cycles"}', values: 0+600x120}
      - {series: 'cpcd_cgroup_events_total{instance="a",cgroup="/idle",event="instructions"}', values: 0+600x60 36060+60x59}
    promql_expr_test:
      - expr: round(workload:cpcd_instructions_per_cycle:ratio_to_past{workload="db"}, 0.01)
        eval_time: 70m
        exp_samples:
          - {labels: '{instance="a",workload="db"}', value: 0.5}
          - {labels: '{instance="b",workload="db"}', value: 0.5}
      - {expr: 'workload:cpcd_instructions_per_cycle:ratio_to_past', eval_time: 25m}
    alert_rule_test:
      - {alertname: CpcdNoisyNeighbour, eval_time: 59m}
      - alertname: CpcdNoisyNeighbour
        eval_time: 75m
        exp_alerts:
          - exp_labels: {instance: a, workload: db, neighbour: batch, severity: warning}
            exp_annotations:
              summary: db on a is slowed down, most likely by batch
              description: >-
                It retires 50% of its usual instructions per cycle, and that neighbour's cache misses have risen most.
                Run cpcctl stat -G CGROUP -A there to see whether the two share CPUs.

  - name: a glob without matches alerts, and so do totals that wait
    interval: 1m
    input_series:
      - {series: 'cpcd_exporter_cgroups_matched{instance="a",glob="/sytem.slice/*"}', values: 0+0x70}
      - {series: 'cpcd_exporter_cgroups_matched{instance="a",glob="/user.slice/*"}', values: 2+0x70}
      - {series: 'cpcd_exporter_cgroups_matched{instance="a",discover="slurm"}', values: 0+0x70}
      - {series: 'cpcd_exporter_totals_pending{instance="a"}', values: 0+1x70}
      - {series: 'cpcd_exporter_totals_pending{instance="b"}', values: 0+0x70}
    alert_rule_test:
      - alertname: CpcdGlobMatchesNothing
        eval_time: 65m
        exp_alerts:
          - exp_labels: {instance: a, glob: /sytem.slice/*, severity: info}
            exp_annotations:
              summary: No cgroup on a matches /sytem.slice/*
              description: Compare it with what systemd-cgls shows there.
      - alertname: CpcdTotalsNotWritten
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: The exporter on a cannot write its totals
              description: They are lost if it stops. Run journalctl -u cpcd-exporter there for the cause.
