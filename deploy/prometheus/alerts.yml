# Each alert's runbook is an entry of the manual.
groups:
  - name: gpucast
    rules:
      # A reason has no series until its first drop, which increase() alone would miss.
      - record: gpucast:dropped:increase1h
        expr: |
          gpucast_stage_dropped_total unless gpucast_stage_dropped_total offset 1h or increase(gpucast_stage_dropped_total[1h])
          or (gpucast_pilot_dropped_total unless gpucast_pilot_dropped_total offset 1h or increase(gpucast_pilot_dropped_total[1h]))

      - alert: GpucastDown
        expr: up{job=~"gpucast.*"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
          runbook: docs/operations.md#gpucastdown

      - alert: GpucastStageNotRunning
        expr: |
          (absent(gpucast_task_lag_seconds{stage="usage"}) or absent(gpucast_task_lag_seconds{stage="cluster"}))
          and on () count(last_over_time(gpucast_task_lag_seconds[1d]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No process runs the {{ $labels.stage }} stage"
          runbook: docs/operations.md#gpucaststagenotrunning

      - alert: GpucastStageBehind
        expr: max by (stage) (gpucast_task_lag_seconds) > 120
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.stage }} stage is {{ $value | humanizeDuration }} behind"
          runbook: docs/operations.md#gpucaststagebehind

      - alert: GpucastTransactionsFailing
        expr: sum by (stage) (increase(gpucast_stage_transactions_total{outcome="failed"}[10m])) > 3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.stage }} stage's transactions keep failing"
          runbook: docs/operations.md#gpucasttransactionsfailing

      - alert: GpucastSinkBehind
        expr: |
          max by (sink) (gpucast_sink_lag_seconds) > 300
          or sum by (sink) (increase(gpucast_sink_failures_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The sink {{ $labels.sink }} is behind or failing"
          runbook: docs/operations.md#gpucastsinkbehind

      - alert: GpucastRecordsLost
        expr: |
          sum by (instance) (gpucast:dropped:increase1h{reason="host.expired_input"}) > 0
          or sum by (instance) (gpucast_sink_expired_total unless gpucast_sink_expired_total offset 1h or increase(gpucast_sink_expired_total[1h])) > 0
          or sum by (instance) (increase(gpucast_agent_dropped_total[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has lost records"
          runbook: docs/operations.md#gpucastrecordslost

      - alert: GpucastRecordsRejected
        expr: sum(gpucast:dropped:increase1h{reason="task.rejected"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "Records were rejected in the last hour"
          runbook: docs/operations.md#gpucastrecordsrejected

      - alert: GpucastPseudonymKeysDiffer
        expr: sum(gpucast:dropped:increase1h{reason="jobs.pseudonym_key_changes"}) > 1
        labels: {severity: warning}
        annotations:
          summary: "Sources name users with different keys"
          runbook: docs/operations.md#gpucastpseudonymkeysdiffer

      - alert: GpucastSpoolGrowing
        expr: max by (instance) ({__name__=~"gpucast_agent_spool_bytes|gpucast_collector_spool_bytes"}) > 1e6
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanize1024 }}B that Kafka does not"
          runbook: docs/operations.md#gpucastspoolgrowing

      - alert: GpucastSourceBlind
        expr: max(gpucast_source_troubles) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "A collector or an agent cannot see all that it should"
          runbook: docs/operations.md#gpucastsourceblind

      - alert: GpucastForecastStale
        expr: time() - max by (cluster) (gpucast_forecast_origin_timestamp_seconds) > 2 * 3600
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Cluster {{ $labels.cluster }} has had no forecast for over two hours"
          runbook: docs/operations.md#gpucastforecaststale

      - alert: GpucastAdapterStopped
        expr: gpucast_adapter_stopped == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has stopped applying advice"
          runbook: docs/operations.md#gpucastadapterstopped

      - alert: GpucastEncoderDown
        expr: max(gpucast_encoder_up) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "No worker can reach the language model"
          runbook: docs/operations.md#gpucastencoderdown

  - name: gpucast-clusters
    rules:
      - alert: GpucastShortageAhead
        expr: |
          max by (cluster, partition) (gpucast_forecast_shortage_chance{metric="requested_gpus", horizon="12h"}) > 0.8
          unless max by (cluster, partition) (gpucast_demand{metric="requested_gpus"} > gpucast_capacity)
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.cluster }}{{ with $labels.partition }}/{{ . }}{{ end }} will probably run out of GPUs within 12 hours"
          runbook: docs/operations.md#gpucastshortageahead

      - alert: GpucastShortageNow
        expr: max by (cluster, partition) (gpucast_shortage{metric="requested_gpus"}) == 1
        for: 2h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.cluster }}{{ with $labels.partition }}/{{ . }}{{ end }} has been short of GPUs for 2 hours"
          runbook: docs/operations.md#gpucastshortagenow

      - alert: GpucastNodesSilent
        expr: max by (cluster) (gpucast_nodes{state="silent"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Cluster {{ $labels.cluster }} has silent nodes: {{ $value }}"
          runbook: docs/operations.md#gpucastnodessilent

      - alert: GpucastGPUFault
        expr: max by (cluster) (gpucast_warnings_open{trouble="gpu_fault"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "Cluster {{ $labels.cluster }} has a faulty GPU"
          runbook: docs/operations.md#gpucastgpufault
