# For `promtool test rules`. Each alert is quiet at first and then fires, only for what is in trouble.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="gpucast",instance="a"}', values: 1 0x10}
      - {series: 'up{job="gpucast",instance="b"}', values: 1x11}
      - {series: 'up{job="other",instance="c"}', values: 0x11}
    alert_rule_test:
      - {alertname: GpucastDown, eval_time: 3m}
      - alertname: GpucastDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, job: gpucast, instance: a}
            exp_annotations: {summary: "a does not answer", runbook: "docs/operations.md#gpucastdown"}

  - interval: 1m
    input_series:
      - {series: 'gpucast_task_lag_seconds{stage="usage"}', values: _x9 0x30}
      - {series: 'gpucast_task_lag_seconds{stage="cluster"}', values: _x9 0x3 stale}
    alert_rule_test:
      - {alertname: GpucastStageNotRunning, eval_time: 8m}
      - alertname: GpucastStageNotRunning
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, stage: cluster}
            exp_annotations: {summary: "No process runs the cluster stage", runbook: "docs/operations.md#gpucaststagenotrunning"}

  - interval: 1m
    input_series:
      - {series: 'gpucast_task_lag_seconds{stage="usage",task="0"}', values: 300x20}
      - {series: 'gpucast_task_lag_seconds{stage="usage",task="1"}', values: 0x20}
      - {series: 'gpucast_task_lag_seconds{stage="cluster",task="0"}', values: 900x9 0x10}
    alert_rule_test:
      - {alertname: GpucastStageBehind, eval_time: 10m}
      - alertname: GpucastStageBehind
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, stage: usage}
            exp_annotations: {summary: "The usage stage is 5m 0s behind", runbook: "docs/operations.md#gpucaststagebehind"}

  - interval: 1m
    input_series:
      - {series: 'gpucast_stage_transactions_total{stage="usage",outcome="failed"}', values: 0+1x20}
      - {series: 'gpucast_stage_transactions_total{stage="cluster",outcome="failed"}', values: 0 2x19}
      - {series: 'gpucast_stage_transactions_total{stage="cluster",outcome="committed"}', values: 0+99x20}
    alert_rule_test:
      - {alertname: GpucastTransactionsFailing, eval_time: 10m}
      - alertname: GpucastTransactionsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, stage: usage}
            exp_annotations: {summary: "The usage stage's transactions keep failing", runbook: "docs/operations.md#gpucasttransactionsfailing"}

  - interval: 1m
    input_series:
      - {series: 'gpucast_sink_lag_seconds{sink="a"}', values: 400x20}
      - {series: 'gpucast_sink_failures_total{sink="b"}', values: 0+9x20}
      - {series: 'gpucast_sink_failures_total{sink="c"}', values: 0 5x19}
      - {series: 'gpucast_sink_lag_seconds{sink="c"}', values: 2x20}
    alert_rule_test:
      - {alertname: GpucastSinkBehind, eval_time: 10m}
      - alertname: GpucastSinkBehind
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, sink: a}
            exp_annotations: {summary: "The sink a is behind or failing", runbook: "docs/operations.md#gpucastsinkbehind"}
          - exp_labels: {severity: warning, sink: b}
            exp_annotations: {summary: "The sink b is behind or failing", runbook: "docs/operations.md#gpucastsinkbehind"}

  - interval: 1m
    input_series:
      - {series: 'gpucast_stage_dropped_total{instance="a",reason="host.expired_input"}', values: _x69 50x9}
      - {series: 'gpucast_sink_expired_total{instance="b"}', values: _x69 7x9}
      - {series: 'gpucast_agent_dropped_total{instance="c"}', values: 0x69 3x9}
      - {series: 'gpucast_sink_expired_total{instance="d"}', values: 0x79}
      - {series: 'gpucast_stage_dropped_total{instance="d",reason="task.repeats"}', values: 0+1x79}
    alert_rule_test:
      - {alertname: GpucastRecordsLost, eval_time: 65m}
      - alertname: GpucastRecordsLost
        eval_time: 75m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "a has lost records", runbook: "docs/operations.md#gpucastrecordslost"}
          - exp_labels: {severity: critical, instance: b}
            exp_annotations: {summary: "b has lost records", runbook: "docs/operations.md#gpucastrecordslost"}
          - exp_labels: {severity: critical, instance: c}
            exp_annotations: {summary: "c has lost records", runbook: "docs/operations.md#gpucastrecordslost"}

  - interval: 1m
    input_series:
      - {series: 'gpucast_stage_dropped_total{reason="task.rejected"}', values: 4x79 5x9}
      - {series: 'gpucast_stage_dropped_total{reason="task.repeats"}', values: 0+1x89}
    alert_rule_test:
      - {alertname: GpucastRecordsRejected, eval_time: 75m}
      - alertname: GpucastRecordsRejected
        eval_time: 85m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Records were rejected in the last hour", runbook: "docs/operations.md#gpucastrecordsrejected"}

  - interval: 1m
    input_series:
      - {series: 'gpucast_pilot_dropped_total{reason="jobs.pseudonym_key_changes"}', values: 1x9 6x9}
    alert_rule_test:
      - {alertname: GpucastPseudonymKeysDiffer, eval_time: 5m}
      - alertname: GpucastPseudonymKeysDiffer
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Sources name users with different keys", runbook: "docs/operations.md#gpucastpseudonymkeysdiffer"}

  - interval: 1m
    input_series:
      - {series: 'gpucast_agent_spool_bytes{instance="a"}', values: 2097152x20}
      - {series: 'gpucast_collector_spool_bytes{instance="b"}', values: 900x20}
    alert_rule_test:
      - {alertname: GpucastSpoolGrowing, eval_time: 10m}
      - alertname: GpucastSpoolGrowing
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a has 2MiB that Kafka does not", runbook: "docs/operations.md#gpucastspoolgrowing"}

  - interval: 1m
    input_series:
      - {series: 'gpucast_forecast_origin_timestamp_seconds{cluster="a"}', values: 0x140}
      - {series: 'gpucast_forecast_origin_timestamp_seconds{cluster="b"}', values: 0+60x140}
      - {series: 'gpucast_forecast_origin_timestamp_seconds{cluster="b",partition="gone"}', values: 0x140}
    alert_rule_test:
      - {alertname: GpucastForecastStale, eval_time: 110m}
      - alertname: GpucastForecastStale
        eval_time: 135m
        exp_alerts:
          - exp_labels: {severity: critical, cluster: a}
            exp_annotations: {summary: "Cluster a has had no forecast for over two hours", runbook: "docs/operations.md#gpucastforecaststale"}

  - interval: 1m
    input_series:
      - {series: 'gpucast_adapter_stopped{instance="a"}', values: 0x4 1x4}
    alert_rule_test:
      - {alertname: GpucastAdapterStopped, eval_time: 2m}
      - alertname: GpucastAdapterStopped
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a has stopped applying advice", runbook: "docs/operations.md#gpucastadapterstopped"}

  - interval: 1m
    input_series:
      - {series: 'gpucast_encoder_up{instance="a"}', values: 0x40}
      - {series: 'gpucast_encoder_up{instance="b"}', values: 1x19 0x20}
    alert_rule_test:
      - {alertname: GpucastEncoderDown, eval_time: 18m}
      - alertname: GpucastEncoderDown
        eval_time: 38m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "No worker can reach the language model", runbook: "docs/operations.md#gpucastencoderdown"}

  - interval: 1m
    input_series:
      - {series: 'gpucast_forecast_shortage_chance{cluster="a",partition="soon",metric="requested_gpus",horizon="12h"}', values: 0.9x40}
      - {series: 'gpucast_forecast_shortage_chance{cluster="a",partition="full",metric="requested_gpus",horizon="12h"}', values: 1x40}
      - {series: 'gpucast_forecast_shortage_chance{cluster="a",partition="calm",metric="requested_gpus",horizon="12h"}', values: 0.3x40}
      - {series: 'gpucast_demand{cluster="a",partition="soon",metric="requested_gpus"}', values: 6x40}
      - {series: 'gpucast_capacity{cluster="a",partition="soon",metric="requested_gpus"}', values: 8x40}
      - {series: 'gpucast_demand{cluster="a",partition="full",metric="requested_gpus"}', values: 9x40}
      - {series: 'gpucast_capacity{cluster="a",partition="full",metric="requested_gpus"}', values: 8x40}
    alert_rule_test:
      - {alertname: GpucastShortageAhead, eval_time: 20m}
      - alertname: GpucastShortageAhead
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: info, cluster: a, partition: soon}
            exp_annotations: {summary: "a/soon will probably run out of GPUs within 12 hours", runbook: "docs/operations.md#gpucastshortageahead"}

  - interval: 1m
    input_series:
      - {series: 'gpucast_shortage{cluster="a",partition="full",metric="requested_gpus"}', values: 1x130}
      - {series: 'gpucast_shortage{cluster="a",partition="roomy",metric="requested_gpus"}', values: 0x130}
    alert_rule_test:
      - {alertname: GpucastShortageNow, eval_time: 110m}
      - alertname: GpucastShortageNow
        eval_time: 125m
        exp_alerts:
          - exp_labels: {severity: info, cluster: a, partition: full}
            exp_annotations: {summary: "a/full has been short of GPUs for 2 hours", runbook: "docs/operations.md#gpucastshortagenow"}

  - interval: 1m
    input_series:
      - {series: 'gpucast_nodes{cluster="a",state="silent",instance="x"}', values: 2x20}
      - {series: 'gpucast_nodes{cluster="a",state="silent",instance="y"}', values: 2x20}
      - {series: 'gpucast_nodes{cluster="b",state="available"}', values: 9x20}
    alert_rule_test:
      - {alertname: GpucastNodesSilent, eval_time: 10m}
      - alertname: GpucastNodesSilent
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: a}
            exp_annotations: {summary: "Cluster a has silent nodes: 2", runbook: "docs/operations.md#gpucastnodessilent"}

  - interval: 1m
    input_series:
      - {series: 'gpucast_warnings_open{cluster="a",trouble="gpu_fault"}', values: 0x4 1x4}
      - {series: 'gpucast_warnings_open{cluster="b",trouble="idle_gpu"}', values: 3x9}
    alert_rule_test:
      - {alertname: GpucastGPUFault, eval_time: 2m}
      - alertname: GpucastGPUFault
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: a}
            exp_annotations: {summary: "Cluster a has a faulty GPU", runbook: "docs/operations.md#gpucastgpufault"}

  - interval: 1m
    input_series:
      - {series: 'gpucast_source_troubles{instance="x"}', values: 0x4 2x20}
    alert_rule_test:
      - {alertname: GpucastSourceBlind, eval_time: 10m}
      - alertname: GpucastSourceBlind
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "A collector or an agent cannot see all that it should", runbook: "docs/operations.md#gpucastsourceblind"}
