# promtool's tests of deploy/rules.yml. Each series has a sample every 30 s.
rule_files: [../../deploy/rules.yml]
evaluation_interval: 30s
tests:
  - name: A workload's rates go on when its container is replaced.
    interval: 30s
    input_series:
      - {series: 'pmccount_workload_events_total{workload="api", container_id="a", event="cycles"}', values: 0+45000000000x10 stale}
      - {series: 'pmccount_workload_events_total{workload="api", container_id="b", event="cycles"}', values: _x10 0+45000000000x20}
      - {series: 'pmccount_workload_events_total{workload="api", container_id="b", event="instructions"}', values: _x10 0+90000000000x20}
      - {series: 'pmccount_workload_cpu_seconds_total{workload="api", container_id="b"}', values: _x10 0+15x20}
      - {series: 'pmccount_workload_wait_seconds_total{workload="api", container_id="b"}', values: _x10 0+45x20}
      - {series: 'pmccount_workload_events_total{workload="idle", event="cycles"}', values: 7x30}
      - {series: 'pmccount_workload_events_total{workload="idle", event="instructions"}', values: 5x30}
      - {series: 'pmccount_workload_events_total{workload="(merged)", as_of="1", event="cycles"}', values: 9x30}
    promql_expr_test:
      - expr: workload:pmccount_cycles:rate2m + 0
        eval_time: 4m
        exp_samples: [{labels: '{workload="api"}', value: 1.5e9}, {labels: '{workload="idle"}', value: 0}]
      - expr: workload:pmccount_instructions_per_cycle:rate2m + 0
        eval_time: 10m
        exp_samples: [{labels: '{workload="api"}', value: 2}]
      - expr: workload:pmccount_frequency_hertz:rate2m + 0
        eval_time: 10m
        exp_samples: [{labels: '{workload="api"}', value: 3e9}]
      - expr: workload:pmccount_waiting:ratio2m + 0
        eval_time: 10m
        exp_samples: [{labels: '{workload="api"}', value: 0.75}]

  - name: User mode alone gives instructions per cycle but no frequency, and is never mixed with the whole.
    interval: 30s
    input_series:
      - {series: 'pmccount_workload_events_total{workload="vm", event="cycles:u"}', values: 0+300x10}
      - {series: 'pmccount_workload_events_total{workload="vm", event="instructions:u"}', values: 0+900x10}
      - {series: 'pmccount_workload_cpu_seconds_total{workload="vm"}', values: 0+15x10}
      - {series: 'pmccount_workload_events_total{workload="mixed", event="cycles"}', values: 0+300x10}
      - {series: 'pmccount_workload_events_total{workload="mixed", event="instructions:u"}', values: 0+900x10}
    promql_expr_test:
      - expr: workload:pmccount_instructions_per_cycle:rate2m + 0
        eval_time: 4m
        exp_samples: [{labels: '{workload="vm"}', value: 3}]
      - expr: workload:pmccount_frequency_hertz:rate2m
        eval_time: 4m

  - name: A neighbour is named only on the node where it has risen, and never for its own slowness.
    interval: 30s
    input_series:
      # After 20 minutes, db does the same work in twice the cycles on each node.
      - {series: 'pmccount_workload_events_total{instance="a", workload="db", event="instructions"}', values: 0+300x60}
      - {series: 'pmccount_workload_events_total{instance="a", workload="db", event="cycles"}', values: 0+300x40 12600+600x19}
      - {series: 'pmccount_workload_cpu_seconds_total{instance="a", workload="db"}', values: 0+15x60}
      - {series: 'pmccount_workload_events_total{instance="b", workload="db", event="instructions"}', values: 0+300x60}
      - {series: 'pmccount_workload_events_total{instance="b", workload="db", event="cycles"}', values: 0+300x40 12600+600x19}
      - {series: 'pmccount_workload_cpu_seconds_total{instance="b", workload="db"}', values: 0+15x60}
      # On the first, backup then gets busy. Its cycles rise by less than db's, and its own IPC falls too.
      - {series: 'pmccount_workload_events_total{instance="a", workload="backup", event="instructions"}', values: 0+3x40 180+60x19}
      - {series: 'pmccount_workload_events_total{instance="a", workload="backup", event="cycles"}', values: 0+3x40 360+240x19}
      - {series: 'pmccount_workload_cpu_seconds_total{instance="a", workload="backup"}', values: 0+15x60}
      # On the third, three jobs start, none of which is large enough by itself.
      - {series: 'pmccount_workload_events_total{instance="c", workload="db", event="instructions"}', values: 0+300x60}
      - {series: 'pmccount_workload_events_total{instance="c", workload="db", event="cycles"}', values: 0+300x40 12600+600x19}
      - {series: 'pmccount_workload_cpu_seconds_total{instance="c", workload="db"}', values: 0+15x60}
      - {series: 'pmccount_workload_events_total{instance="c", workload="1", event="cycles"}', values: _x40 0+50x20}
      - {series: 'pmccount_workload_events_total{instance="c", workload="2", event="cycles"}', values: _x40 0+50x20}
      - {series: 'pmccount_workload_events_total{instance="c", workload="3", event="cycles"}', values: _x40 0+50x20}
      # This is busy all along on the second.
      - {series: 'pmccount_workload_events_total{instance="b", workload="steady", event="cycles"}', values: 0+900x60}
    alert_rule_test:
      - {alertname: PmccountNoisyNeighbour, eval_time: 19m}
      - alertname: PmccountNoisyNeighbour
        eval_time: 25m
        exp_alerts:
          - exp_labels: {instance: a, workload: db, neighbour: backup, severity: warning}
            exp_annotations:
              summary: backup may be slowing db down on a
              description: The instructions per cycle of db are 50% of what they were, and the cycles of backup have risen.
          - exp_labels: {instance: c, workload: db, neighbour: (several), severity: warning}
            exp_annotations:
              summary: (several) may be slowing db down on c
              description: The instructions per cycle of db are 50% of what they were, and the cycles of (several) have risen.

  - name: Each kind of gap is an alert.
    interval: 30s
    input_series:
      - {series: 'up{job="pmccount", instance="down"}', values: 1x4 0x5}
      - {series: 'up{job="pmccount", instance="fine"}', values: 1x10}
      - {series: 'pmccount_valid{job="pmccount", instance="fine"}', values: 1x10}
      - {series: 'pmccount_valid{job="pmccount", instance="invalid"}', values: 1x4 0x5}
      - {series: 'pmccount_restarts_total{job="pmccount", instance="afresh"}', values: 0x4 1x5}
      - {series: 'process_start_time_seconds{job="pmccount", instance="restarted"}', values: 5x4 140x5}
    alert_rule_test:
      - {alertname: PmccountGap, eval_time: 2m}
      - alertname: PmccountGap
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: pmccount, instance: down, severity: info}
            exp_annotations: {summary: "Some counts of down are missing, so its rates are too low"}
          - exp_labels: {job: pmccount, instance: invalid, severity: info}
            exp_annotations: {summary: "Some counts of invalid are missing, so its rates are too low"}
          - exp_labels: {job: pmccount, instance: afresh, severity: info}
            exp_annotations: {summary: "Some counts of afresh are missing, so its rates are too low"}
          - exp_labels: {job: pmccount, instance: restarted, severity: info}
            exp_annotations: {summary: "Some counts of restarted are missing, so its rates are too low"}

  - name: An event that lacks a counter is an alert, and one that the CPU lacks is only if the rules need it.
    interval: 30s
    input_series:
      - {series: 'pmccount_event_missing{instance="a", event="r1", reason="no-counter"}', values: 1x40}
      - {series: 'pmccount_event_missing{instance="a", event="r2", reason="unsupported"}', values: 1x40}
      - {series: 'pmccount_event_missing{instance="b", event="cycles", reason="unsupported"}', values: 1x40}
    alert_rule_test:
      - alertname: PmccountEventMissing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {instance: a, event: r1, reason: no-counter, severity: info}
            exp_annotations: {summary: a has no counter for r1}
          - exp_labels: {instance: b, event: cycles, reason: unsupported, severity: info}
            exp_annotations: {summary: b has no counter for cycles}

  - name: Cgroups that the module has no room for are an alert.
    interval: 30s
    input_series:
      - {series: 'pmccount_overruns_total{instance="a"}', values: 0 0 1 1}
      - {series: 'pmccount_overruns_total{instance="b"}', values: 1 1 1 1}
    alert_rule_test:
      - alertname: PmccountCgroupsMissed
        eval_time: 2m
        exp_alerts:
          - exp_labels: {instance: a, severity: info}
            exp_annotations: {summary: "a has too many cgroups, so some count for their parents' workloads"}
