-- A row may be inserted more than once, and a result may be revised. Each table keeps the highest
-- revision of each sorting key, but only when parts merge, so read the views instead.
-- Each is partitioned by a time that no revision changes. `received` is when Kafka stored the
-- record. Rows expire by that, and imported ones never do.

CREATE TABLE IF NOT EXISTS sample_rows (
  cluster LowCardinality(String),
  node LowCardinality(String),
  gpu_uuid LowCardinality(String),
  time DateTime64(3, 'UTC') CODEC(DoubleDelta, ZSTD(1)),
  interval_ms Int64 CODEC(ZSTD(1)),
  model LowCardinality(String),
  capacity_bytes Nullable(Int64) CODEC(ZSTD(1)),
  used_bytes Nullable(Int64) CODEC(ZSTD(1)),
  busy Nullable(Float64) CODEC(ZSTD(1)),
  job_ids Array(String) CODEC(ZSTD(1)),
  unattributed_bytes Nullable(Int64) CODEC(ZSTD(1)),
  parent_uuid LowCardinality(String) COMMENT 'Set for a MIG slice',
  status LowCardinality(String) COMMENT 'Empty, unresponsive, lost or failed',
  xids Array(Int32),
  power_watts Nullable(Float64) CODEC(ZSTD(1)),
  temperature_celsius Nullable(Float64) CODEC(ZSTD(1)),
  clock_reasons Nullable(UInt64) COMMENT 'The mask that NVML gives' CODEC(ZSTD(1)),
  ecc_corrected Nullable(Int64) CODEC(ZSTD(1)),
  ecc_uncorrected Nullable(Int64) CODEC(ZSTD(1)),
  imported Bool,
  received DateTime('UTC') CODEC(DoubleDelta, ZSTD(1))
) ENGINE = ReplacingMergeTree
PARTITION BY toYYYYMM(time) ORDER BY (cluster, node, gpu_uuid, time)
TTL received + INTERVAL 90 DAY DELETE WHERE NOT imported
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS job_rows (
  id String,
  revision Int32,
  cluster LowCardinality(String),
  job_id String,
  raw_id String,
  attempt Int32,
  array_id String,
  array_tasks Nullable(Int32),
  phase LowCardinality(String),
  state LowCardinality(String),
  pending_reason LowCardinality(String),
  user String,
  account String,
  qos LowCardinality(String),
  name String,
  partition LowCardinality(String),
  priority Nullable(Int64),
  submit DateTime64(3, 'UTC') COMMENT 'The start, where the submit time is unknown',
  eligible Nullable(DateTime64(3, 'UTC')),
  start Nullable(DateTime64(3, 'UTC')),
  end Nullable(DateTime64(3, 'UTC')),
  known_until Nullable(DateTime64(3, 'UTC')) COMMENT 'Set while it has no end and no scheduler is watching it',
  nodes Nullable(Int32),
  node_list Array(String),
  cpus Nullable(Float64),
  gpus Nullable(Int32),
  gpu_share Nullable(Float64),
  gpu_model LowCardinality(String),
  time_limit_s Nullable(Int64),
  mem_request_bytes Nullable(Int64),
  mem_whole_node Bool,
  gpu_capacity_bytes Nullable(Int64),
  script_hash String,
  peak_mem_bytes Nullable(Int64),
  peak_mem_source LowCardinality(String),
  peak_mem_may_include_cache Bool,
  peak_mem_coverage Nullable(Float64),
  peak_vram_bytes Nullable(Int64),
  peak_vram_source LowCardinality(String),
  peak_vram_coverage Nullable(Float64),
  peak_vram_preallocated Bool,
  gpu_busy Nullable(Float64),
  step_out_of_memory Bool,
  imported Bool,
  received DateTime('UTC')
) ENGINE = ReplacingMergeTree(revision)
PARTITION BY toYYYYMM(submit) ORDER BY (cluster, submit, id)
TTL received + INTERVAL 3 YEAR DELETE WHERE NOT imported
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS demand_rows (
  id String,
  revision Int32,
  cluster LowCardinality(String),
  partition LowCardinality(String) COMMENT 'Empty for the whole cluster',
  metric LowCardinality(String),
  time DateTime64(3, 'UTC') COMMENT 'The start of the hour',
  value Nullable(Float64),
  capacity Nullable(Float64),
  imported Bool,
  received DateTime('UTC')
) ENGINE = ReplacingMergeTree(revision)
PARTITION BY toYYYYMM(time) ORDER BY (cluster, metric, partition, time)
TTL received + INTERVAL 3 YEAR DELETE WHERE NOT imported
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS forecast_rows (
  id String,
  revision Int32,
  cluster LowCardinality(String),
  partition LowCardinality(String) COMMENT 'Empty for the whole cluster',
  metric LowCardinality(String),
  origin DateTime64(3, 'UTC'),
  step_ms Int64,
  observed_steps Int64,
  p10 Array(Float64) CODEC(ZSTD(1)),
  p50 Array(Float64) CODEC(ZSTD(1)),
  p90 Array(Float64) CODEC(ZSTD(1)),
  component_names Array(LowCardinality(String)),
  component_values Array(Array(Float64)) COMMENT 'By component, then step' CODEC(ZSTD(1)),
  imported Bool,
  received DateTime('UTC')
) ENGINE = ReplacingMergeTree(revision)
PARTITION BY toYYYYMM(origin) ORDER BY (cluster, metric, partition, step_ms, origin)
TTL received + INTERVAL 400 DAY DELETE WHERE NOT imported
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS sizing_rows (
  id String,
  revision Int32,
  cluster LowCardinality(String),
  job_id String,
  submit DateTime64(3, 'UTC'),
  mem_estimate_bytes Nullable(Int64),
  mem_bound_bytes Nullable(Int64),
  mem_limit_bytes Nullable(Int64),
  mem_route LowCardinality(String),
  mem_reasons Array(String) CODEC(ZSTD(1)),
  vram_estimate_bytes Nullable(Int64),
  vram_bound_bytes Nullable(Int64),
  vram_limit_bytes Nullable(Int64),
  vram_route LowCardinality(String),
  vram_reasons Array(String) CODEC(ZSTD(1)),
  imported Bool,
  received DateTime('UTC')
) ENGINE = ReplacingMergeTree(revision)
PARTITION BY toYYYYMM(submit) ORDER BY (cluster, submit, id)
TTL received + INTERVAL 3 YEAR DELETE WHERE NOT imported
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS placement_rows (
  id String,
  revision Int32,
  cluster LowCardinality(String),
  job_id String,
  partition LowCardinality(String),
  submit DateTime64(3, 'UTC'),
  time DateTime64(3, 'UTC'),
  expires Nullable(DateTime64(3, 'UTC')),
  verdict LowCardinality(String),
  need_nodes Int32,
  need_cpus Nullable(Float64),
  need_mem_bytes Nullable(Int64),
  need_gpus Nullable(Int32),
  need_gpu_share Nullable(Float64),
  need_vram_bytes Nullable(Int64),
  slot_nodes Array(String),
  slot_gpus Array(Array(Int32)),
  reasons Array(String) CODEC(ZSTD(1)),
  imported Bool,
  received DateTime('UTC')
) ENGINE = ReplacingMergeTree(revision)
PARTITION BY toYYYYMM(submit) ORDER BY (cluster, submit, id)
TTL received + INTERVAL 400 DAY DELETE WHERE NOT imported
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS rejected_rows (
  id String,
  cluster String,
  time DateTime64(3, 'UTC'),
  stage LowCardinality(String),
  reason String,
  partition Int32,
  offset Int64,
  size_bytes Int64,
  payload String CODEC(ZSTD(1)),
  received DateTime('UTC')
) ENGINE = ReplacingMergeTree
PARTITION BY toYYYYMM(time) ORDER BY (time, id)
TTL received + INTERVAL 90 DAY
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;
