# Recording and alerting rules for pmccount serve, with its default events, which under KVM may be of user
# mode alone. Scrape it as the job pmccount, every 30 s or more often.
groups:
  - name: pmccount
    rules:
      # A container that is started again has a new ID and the same name, so the IDs are left out.
      - record: workload:pmccount_events:rate2m
        expr: sum without (container_id, pod_uid) (rate(pmccount_workload_events_total{as_of=""}[2m]))
      - record: workload:pmccount_cpus:rate2m
        expr: sum without (container_id, pod_uid) (rate(pmccount_workload_cpu_seconds_total{as_of=""}[2m]))
      # The mean number of threads that are waiting for a CPU.
      - record: workload:pmccount_waiting:rate2m
        expr: sum without (container_id, pod_uid) (rate(pmccount_workload_wait_seconds_total{as_of=""}[2m]))
      - record: workload:pmccount_cycles:rate2m
        expr: |
          sum without (event) (workload:pmccount_events:rate2m{event="cycles"})
            or sum without (event) (workload:pmccount_events:rate2m{event="cycles:u"})
      - record: workload:pmccount_instructions:rate2m
        expr: |
          sum without (event) (
            workload:pmccount_events:rate2m{event="instructions"}
              or workload:pmccount_events:rate2m{event="instructions:u"}
                unless ignoring (event) workload:pmccount_events:rate2m{event=~"cycles|instructions"}
          )
      - record: workload:pmccount_instructions_per_cycle:rate2m
        expr: workload:pmccount_instructions:rate2m / (workload:pmccount_cycles:rate2m > 0)
      # The clock rate that the workload has got while it was on a CPU.
      - record: workload:pmccount_frequency_hertz:rate2m
        expr: |
          sum without (event) (workload:pmccount_events:rate2m{event="cycles"}) / (workload:pmccount_cpus:rate2m > 0)
      # The share of its runnable time for which it has waited.
      - record: workload:pmccount_waiting:ratio2m
        expr: |
          workload:pmccount_waiting:rate2m / (workload:pmccount_waiting:rate2m + workload:pmccount_cpus:rate2m > 0)

      # "Before" is the half hour that ended five minutes ago.
      - record: workload:pmccount_instructions_per_cycle:ratio_to_before
        expr: |
          workload:pmccount_instructions_per_cycle:rate2m / (
            sum_over_time(workload:pmccount_instructions:rate2m[30m] offset 5m)
              / (sum_over_time(workload:pmccount_cycles:rate2m[30m] offset 5m) > 0)
          )
      # All the cycles of a workload that is new are a rise.
      - record: workload:pmccount_cycles:rise
        expr: |
          workload:pmccount_cycles:rate2m - avg_over_time(workload:pmccount_cycles:rate2m[30m] offset 5m)
            or workload:pmccount_cycles:rate2m
      # Workloads that use a twentieth of a CPU, and whose instructions per cycle have fallen by a fifth. One
      # that has also taken on more work may have slowed itself down, and is left out.
      - record: workload:pmccount_instructions_per_cycle:fallen
        expr: |
          workload:pmccount_instructions_per_cycle:ratio_to_before < 0.8
            and workload:pmccount_cpus:rate2m > 0.05
            and workload:pmccount_instructions:rate2m
              < 1.2 * avg_over_time(workload:pmccount_instructions:rate2m[30m] offset 5m)
      - record: instance:pmccount_cycles:rate2m
        expr: sum by (job, instance) (workload:pmccount_cycles:rate2m)
      # On each node, the other workload whose cycles have risen most, if that is by a tenth of the node's cycles.
      # If only all the others together have risen by so much, as many short jobs do, the neighbour is (several).
      - record: neighbour:pmccount_cycles:rise
        expr: |
          max by (job, instance, neighbour) (label_replace(
            topk by (job, instance) (1, workload:pmccount_cycles:rise unless workload:pmccount_instructions_per_cycle:fallen)
              > on (job, instance) group_left 0.1 * instance:pmccount_cycles:rate2m,
            "neighbour", "$1", "workload", "(.*)"
          ))
          or on (job, instance) label_replace(
            instance:pmccount_cycles:rate2m - avg_over_time(instance:pmccount_cycles:rate2m[30m] offset 5m)
              - sum by (job, instance) (workload:pmccount_cycles:rise and workload:pmccount_instructions_per_cycle:fallen)
              > 0.1 * instance:pmccount_cycles:rate2m,
            "neighbour", "(several)", "", ""
          )

      - alert: PmccountNoisyNeighbour
        expr: |
          workload:pmccount_instructions_per_cycle:fallen
            + on (job, instance) group_left (neighbour) 0 * neighbour:pmccount_cycles:rise
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.neighbour }} may be slowing {{ $labels.workload }} down on {{ $labels.instance }}"
          description: >-
            The instructions per cycle of {{ $labels.workload }} are {{ $value | humanizePercentage }} of what they
            were, and the cycles of {{ $labels.neighbour }} have risen.

      - alert: PmccountGap
        expr: |
          max by (job, instance) (up{job="pmccount"} == bool 0) > 0
            or max by (job, instance) (pmccount_valid == bool 0) > 0
            or max by (job, instance) (increase(pmccount_restarts_total[5m])) > 0
            or max by (job, instance) (changes(process_start_time_seconds{job="pmccount"}[5m])) > 0
        labels:
          severity: info
        annotations:
          summary: "Some counts of {{ $labels.instance }} are missing, so its rates are too low"

      - alert: PmccountCgroupsMissed
        expr: increase(pmccount_overruns_total[5m]) > 0
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.instance }} has too many cgroups, so some count for their parents' workloads"

      - alert: PmccountEventMissing
        # A mixed fleet may lack other events, but the rules above need these two.
        expr: pmccount_event_missing{reason="no-counter"} or pmccount_event_missing{event=~"(cycles|instructions)(:u)?"}
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.instance }} has no counter for {{ $labels.event }}"
