# The health of the workers. Change alarms themselves reach Alertmanager through `shiftwatch alarms --forward`.
# docs/operating.md says what to do about each alert.
groups:
  - name: shiftwatch
    rules:
      - alert: ShiftwatchDown
        expr: absent(shiftwatch_partitions{state="active"} > 0)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No worker is watching any partition.

      - alert: ShiftwatchNotCheckpointing
        expr: shiftwatch_checkpoint_age_seconds > 600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has saved no checkpoint for over 10 minutes."

      - alert: ShiftwatchRestarting
        expr: changes(process_start_time_seconds[30m]) >= 3 and on (job, instance) shiftwatch_checkpoint_age_seconds
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps restarting."

      - alert: ShiftwatchFallingBehind
        expr: |
          sum by (job, stream) (shiftwatch_lag_records >= 0)
            > 1000 + 300 * sum by (job, stream) (rate(shiftwatch_records_total[10m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Stream {{ $labels.stream }} is more than 5 minutes' work behind."

      - alert: ShiftwatchUnownedPartitions
        expr: max by (job, stream) (shiftwatch_unowned_partitions) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Stream {{ $labels.stream }} has partitions that no worker reads."

      - alert: ShiftwatchLagUnknown
        expr: count by (job, stream) (shiftwatch_lag_records != shiftwatch_lag_records) # only NaN differs from itself
        for: 20m
        labels: {severity: critical}
        annotations:
          summary: "Stream {{ $labels.stream }} has a missing topic, or partitions that cannot be read."

      - alert: ShiftwatchSlowRecovery
        expr: sum by (job, stream) (shiftwatch_partitions{state="recovering"}) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "Stream {{ $labels.stream }} has had partitions in recovery for 20 minutes."

      - alert: ShiftwatchNoRecords
        expr: |
          sum by (job, stream) (rate(shiftwatch_records_total[30m])) == 0
            and sum by (job, stream) (rate(shiftwatch_records_total[1d])) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Stream {{ $labels.stream }} was busy, and has had no records for 30 minutes."

      - alert: ShiftwatchDeadLetters
        expr: |
          sum by (job, stream) (rate(shiftwatch_dead_letters_total[10m]))
            > 0.01 * sum by (job, stream) (rate(shiftwatch_records_total[10m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of the records of stream {{ $labels.stream }} cannot be used."

      - alert: ShiftwatchKeysRefused
        expr: sum by (job, stream) (rate(shiftwatch_refused_records_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Stream {{ $labels.stream }} has reached max_keys, and new devices are not watched."

      - alert: ShiftwatchSplitDevices
        expr: sum by (job, stream) (shiftwatch_split_keys) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Devices of stream {{ $labels.stream }} arrive on several partitions."

      - alert: ShiftwatchWaitingForRegistry
        expr: max by (job, stream) (shiftwatch_registry_waiting) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Stream {{ $labels.stream }} is held up by the schema registry."
