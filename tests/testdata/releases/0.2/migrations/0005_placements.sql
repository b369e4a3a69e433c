ALTER TABLE placement_rows
  ADD COLUMN IF NOT EXISTS scheduler_id String,
  ADD COLUMN IF NOT EXISTS account LowCardinality(String),
  ADD COLUMN IF NOT EXISTS need_shared Bool,
  ADD COLUMN IF NOT EXISTS candidate_nodes Array(String),
  ADD COLUMN IF NOT EXISTS candidate_scores Array(Float64),
  ADD COLUMN IF NOT EXISTS expected_start Nullable(DateTime64(3, 'UTC')),
  ADD COLUMN IF NOT EXISTS queue_rank Nullable(Int32),
  ADD COLUMN IF NOT EXISTS outcome LowCardinality(String);

CREATE OR REPLACE VIEW placements AS SELECT * FROM placement_rows FINAL;

CREATE TABLE IF NOT EXISTS warning_rows (
  id String,
  revision Int32,
  cluster LowCardinality(String),
  since DateTime64(3, 'UTC'),
  cleared Nullable(DateTime64(3, 'UTC')),
  trouble LowCardinality(String),
  text String CODEC(ZSTD(1)),
  node LowCardinality(String),
  gpus Array(Int32),
  attempt_id String,
  job_id String,
  other_job_ids Array(String),
  used_bytes Nullable(Int64),
  limit_bytes Nullable(Int64),
  expected Nullable(DateTime64(3, 'UTC')),
  move_to_node String,
  move_to_gpus Array(Int32),
  imported Bool,
  received DateTime('UTC')
) ENGINE = ReplacingMergeTree(revision)
PARTITION BY toYYYYMM(since) ORDER BY (cluster, since, id)
TTL received + INTERVAL 400 DAY DELETE WHERE NOT imported
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE OR REPLACE VIEW warnings AS SELECT * FROM warning_rows FINAL;
