-- Each prediction's confidence, predicted CPUs, and what jobs now say of their CPUs, tasks and workload.
-- Earlier rows have an empty confidence.

ALTER TABLE sizing_rows
  ADD COLUMN IF NOT EXISTS mem_confidence LowCardinality(String),
  ADD COLUMN IF NOT EXISTS vram_confidence LowCardinality(String),
  ADD COLUMN IF NOT EXISTS run_time_confidence LowCardinality(String),
  ADD COLUMN IF NOT EXISTS cpus_estimate Nullable(Float64),
  ADD COLUMN IF NOT EXISTS cpus_bound Nullable(Float64),
  ADD COLUMN IF NOT EXISTS cpus_recommended Nullable(Float64),
  ADD COLUMN IF NOT EXISTS cpus_route LowCardinality(String),
  ADD COLUMN IF NOT EXISTS cpus_reasons Array(String) CODEC(ZSTD(1)),
  ADD COLUMN IF NOT EXISTS cpus_confidence LowCardinality(String),
  ADD COLUMN IF NOT EXISTS misfits Array(String) CODEC(ZSTD(1));

ALTER TABLE job_rows
  ADD COLUMN IF NOT EXISTS cpu_time_s Nullable(Float64),
  ADD COLUMN IF NOT EXISTS workload_key String,
  ADD COLUMN IF NOT EXISTS tasks Nullable(Int32),
  ADD COLUMN IF NOT EXISTS exclusive Bool,
  ADD COLUMN IF NOT EXISTS peak_mem_of_one_task Bool;

CREATE OR REPLACE VIEW sizings AS SELECT * FROM sizing_rows FINAL;

CREATE OR REPLACE VIEW jobs AS SELECT * FROM job_rows FINAL;

CREATE OR REPLACE VIEW sizing_vs_actual AS
SELECT id, cluster, submit, job_id, user, name, partition, state, resource, route, estimate_bytes, bound_bytes, limit_bytes,
  peak_bytes, peak_source, peak_coverage, peak_may_include_cache,
  estimate_bytes - peak_bytes AS error_bytes, peak_bytes <= bound_bytes AS within_bound, imported,
  recommended_bytes, peak_bytes <= recommended_bytes AS within_recommended, confidence
FROM (
  SELECT * EXCEPT (revision, received) FROM sizings
  INNER JOIN (SELECT * EXCEPT (revision, job_id, imported, received) FROM jobs WHERE phase = 'final') AS j
  USING (cluster, submit, id)
)
ARRAY JOIN
  ['mem', 'vram'] AS resource, [mem_route, vram_route] AS route, [mem_confidence, vram_confidence] AS confidence,
  [mem_estimate_bytes, vram_estimate_bytes] AS estimate_bytes, [mem_bound_bytes, vram_bound_bytes] AS bound_bytes,
  [mem_limit_bytes, vram_limit_bytes] AS limit_bytes, [mem_recommended_bytes, vram_recommended_bytes] AS recommended_bytes,
  [peak_mem_bytes, peak_vram_bytes] AS peak_bytes,
  [peak_mem_source, peak_vram_source] AS peak_source, [peak_mem_coverage, peak_vram_coverage] AS peak_coverage,
  [peak_mem_may_include_cache, false] AS peak_may_include_cache
WHERE estimate_bytes IS NOT NULL AND peak_bytes IS NOT NULL;
