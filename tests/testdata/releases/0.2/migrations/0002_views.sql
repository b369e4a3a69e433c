-- What users query. Each view has one row per key, at its highest revision.

CREATE VIEW IF NOT EXISTS samples AS SELECT * FROM sample_rows FINAL;

CREATE VIEW IF NOT EXISTS jobs AS SELECT * FROM job_rows FINAL;

CREATE VIEW IF NOT EXISTS demand AS SELECT * FROM demand_rows FINAL;

CREATE VIEW IF NOT EXISTS forecasts AS SELECT * FROM forecast_rows FINAL;

CREATE VIEW IF NOT EXISTS sizings AS SELECT * FROM sizing_rows FINAL;

CREATE VIEW IF NOT EXISTS placements AS SELECT * FROM placement_rows FINAL;

CREATE VIEW IF NOT EXISTS rejected AS SELECT * FROM rejected_rows FINAL;

CREATE VIEW IF NOT EXISTS forecast_steps AS
SELECT id, cluster, partition, metric, origin, step_ms, step,
  addMilliseconds(origin, (step - 1) * step_ms) AS time, p10, p50, p90, imported
FROM forecasts
ARRAY JOIN arrayEnumerate(p50) AS step, p10, p50, p90;

CREATE VIEW IF NOT EXISTS forecast_components AS
SELECT id, cluster, partition, metric, origin, step_ms, step,
  addMilliseconds(origin, (step - 1) * step_ms) AS time, component, value, imported
FROM (
  SELECT id, cluster, partition, metric, origin, step_ms, imported, component, by_step
  FROM forecasts ARRAY JOIN component_names AS component, component_values AS by_step
)
ARRAY JOIN arrayEnumerate(by_step) AS step, by_step AS value;

CREATE VIEW IF NOT EXISTS forecast_vs_actual AS
SELECT f.id AS id, cluster, partition, metric, origin, step, time, p10, p50, p90, actual, capacity,
  p50 - actual AS error, actual BETWEEN p10 AND p90 AS in_band, f.imported AS imported
FROM forecast_steps AS f
INNER JOIN (SELECT cluster, partition, metric, time, assumeNotNull(value) AS actual, capacity FROM demand WHERE value IS NOT NULL) AS d
USING (cluster, partition, metric, time)
WHERE step_ms = 3600000;

CREATE VIEW IF NOT EXISTS sizing_vs_actual AS
SELECT id, cluster, submit, job_id, user, name, partition, state, resource, route, estimate_bytes, bound_bytes, limit_bytes,
  peak_bytes, peak_source, peak_coverage, peak_may_include_cache,
  estimate_bytes - peak_bytes AS error_bytes, peak_bytes <= bound_bytes AS within_bound, imported
FROM (
  SELECT * EXCEPT (revision, received) FROM sizings
  INNER JOIN (SELECT * EXCEPT (revision, job_id, imported, received) FROM jobs WHERE phase = 'final') AS j
  USING (cluster, submit, id)
)
ARRAY JOIN
  ['mem', 'vram'] AS resource, [mem_route, vram_route] AS route,
  [mem_estimate_bytes, vram_estimate_bytes] AS estimate_bytes, [mem_bound_bytes, vram_bound_bytes] AS bound_bytes,
  [mem_limit_bytes, vram_limit_bytes] AS limit_bytes, [peak_mem_bytes, peak_vram_bytes] AS peak_bytes,
  [peak_mem_source, peak_vram_source] AS peak_source, [peak_mem_coverage, peak_vram_coverage] AS peak_coverage,
  [peak_mem_may_include_cache, false] AS peak_may_include_cache
WHERE estimate_bytes IS NOT NULL AND peak_bytes IS NOT NULL;
