-- Recommended requests, run time and busy share.

ALTER TABLE sizing_rows
  ADD COLUMN IF NOT EXISTS mem_recommended_bytes Nullable(Int64) AFTER mem_bound_bytes,
  ADD COLUMN IF NOT EXISTS mem_may_include_cache Bool AFTER mem_reasons,
  ADD COLUMN IF NOT EXISTS vram_recommended_bytes Nullable(Int64) AFTER vram_bound_bytes,
  ADD COLUMN IF NOT EXISTS vram_preallocated Bool AFTER vram_reasons,
  ADD COLUMN IF NOT EXISTS smallest_gpu LowCardinality(String),
  ADD COLUMN IF NOT EXISTS run_time_estimate_s Nullable(Int64),
  ADD COLUMN IF NOT EXISTS run_time_bound_s Nullable(Int64),
  ADD COLUMN IF NOT EXISTS run_time_recommended_s Nullable(Int64),
  ADD COLUMN IF NOT EXISTS run_time_route LowCardinality(String),
  ADD COLUMN IF NOT EXISTS run_time_reasons Array(String) CODEC(ZSTD(1)),
  ADD COLUMN IF NOT EXISTS gpu_busy_estimate Nullable(Float64);

CREATE OR REPLACE VIEW sizings AS SELECT * FROM sizing_rows FINAL;

CREATE OR REPLACE VIEW sizing_vs_actual AS
SELECT id, cluster, submit, job_id, user, name, partition, state, resource, route, estimate_bytes, bound_bytes, limit_bytes,
  peak_bytes, peak_source, peak_coverage, peak_may_include_cache,
  estimate_bytes - peak_bytes AS error_bytes, peak_bytes <= bound_bytes AS within_bound, imported,
  recommended_bytes, peak_bytes <= recommended_bytes AS within_recommended
FROM (
  SELECT * EXCEPT (revision, received) FROM sizings
  INNER JOIN (SELECT * EXCEPT (revision, job_id, imported, received) FROM jobs WHERE phase = 'final') AS j
  USING (cluster, submit, id)
)
ARRAY JOIN
  ['mem', 'vram'] AS resource, [mem_route, vram_route] AS route,
  [mem_estimate_bytes, vram_estimate_bytes] AS estimate_bytes, [mem_bound_bytes, vram_bound_bytes] AS bound_bytes,
  [mem_limit_bytes, vram_limit_bytes] AS limit_bytes, [mem_recommended_bytes, vram_recommended_bytes] AS recommended_bytes,
  [peak_mem_bytes, peak_vram_bytes] AS peak_bytes,
  [peak_mem_source, peak_vram_source] AS peak_source, [peak_mem_coverage, peak_vram_coverage] AS peak_coverage,
  [peak_mem_may_include_cache, false] AS peak_may_include_cache
WHERE estimate_bytes IS NOT NULL AND peak_bytes IS NOT NULL;
