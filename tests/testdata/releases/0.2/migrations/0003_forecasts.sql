-- A forecast's risks, reasons and accuracy. step_ms is 3600000 for hourly forecasts and 300000 for
-- those in 5-minute steps. Lists with one prefix have one length.

ALTER TABLE forecast_rows
  ADD COLUMN IF NOT EXISTS p99 Array(Float64) CODEC(ZSTD(1)),
  ADD COLUMN IF NOT EXISTS burst_chance Array(Float64) COMMENT 'By step: of a value above burst_threshold' CODEC(ZSTD(1)),
  ADD COLUMN IF NOT EXISTS burst_threshold Float64 COMMENT 'The 90th percentile of the last week',
  ADD COLUMN IF NOT EXISTS capacity Nullable(Float64),
  ADD COLUMN IF NOT EXISTS over_capacity_chance Array(Float64) COMMENT 'By step. Empty without a capacity' CODEC(ZSTD(1)),
  ADD COLUMN IF NOT EXISTS first_over_capacity Nullable(DateTime64(3, 'UTC')) COMMENT 'The first step in which that chance is over a half',
  ADD COLUMN IF NOT EXISTS last_value Nullable(Float64) COMMENT 'The step that ended at the origin',
  ADD COLUMN IF NOT EXISTS component_descriptions Array(LowCardinality(String)),
  ADD COLUMN IF NOT EXISTS primitive_ids Array(Int32),
  ADD COLUMN IF NOT EXISTS primitive_descriptions Array(LowCardinality(String)),
  ADD COLUMN IF NOT EXISTS primitive_shapes Array(Array(Float32)) COMMENT 'By primitive, then hour, from -1 to 1' CODEC(ZSTD(1)),
  ADD COLUMN IF NOT EXISTS primitive_activations Array(Float64) COMMENT '0 where it is not active' CODEC(ZSTD(1)),
  ADD COLUMN IF NOT EXISTS primitive_usages Array(Float64) COMMENT 'The share of recent hours in which it was active' CODEC(ZSTD(1)),
  ADD COLUMN IF NOT EXISTS spectrum_hours Array(Float32) COMMENT 'Periods, the longest first' CODEC(ZSTD(1)),
  ADD COLUMN IF NOT EXISTS spectrum_amplitudes Array(Float32) CODEC(ZSTD(1)),
  ADD COLUMN IF NOT EXISTS spectrum_shares Array(Float32) COMMENT 'Of the variance' CODEC(ZSTD(1)),
  ADD COLUMN IF NOT EXISTS dominant_hours Array(Float32) COMMENT 'The periods that stand out, the strongest first',
  ADD COLUMN IF NOT EXISTS dominant_amplitudes Array(Float32),
  ADD COLUMN IF NOT EXISTS dominant_shares Array(Float32),
  ADD COLUMN IF NOT EXISTS mae Nullable(Float64) COMMENT 'The running mean absolute error',
  ADD COLUMN IF NOT EXISTS last_value_mae Nullable(Float64),
  ADD COLUMN IF NOT EXISTS yesterday_mae Nullable(Float64),
  ADD COLUMN IF NOT EXISTS coverage Nullable(Float64) COMMENT 'The running share of steps from p10 to p90',
  ADD COLUMN IF NOT EXISTS scored_steps Int64;

CREATE OR REPLACE VIEW forecasts AS SELECT * FROM forecast_rows FINAL;

CREATE OR REPLACE VIEW forecast_steps AS
SELECT id, cluster, partition, metric, origin, step_ms, step,
  addMilliseconds(origin, (step - 1) * step_ms) AS time, p10, p50, p90,
  arrayElementOrNull(p99s, step) AS p99, arrayElementOrNull(burst_chances, step) AS burst_chance, burst_threshold,
  arrayElementOrNull(over_capacity_chances, step) AS over_capacity_chance, capacity, imported
FROM (
  SELECT id, cluster, partition, metric, origin, step_ms, p10, p50, p90, p99 AS p99s, burst_chance AS burst_chances, burst_threshold,
    over_capacity_chance AS over_capacity_chances, capacity, imported
  FROM forecasts
)
ARRAY JOIN arrayEnumerate(p50) AS step, p10, p50, p90;

CREATE OR REPLACE VIEW forecast_components AS
SELECT id, cluster, partition, metric, origin, step_ms, step,
  addMilliseconds(origin, (step - 1) * step_ms) AS time, component, description, value, imported
FROM (
  SELECT id, cluster, partition, metric, origin, step_ms, imported, component, component_descriptions[place] AS description, by_step
  FROM forecasts ARRAY JOIN component_names AS component, arrayEnumerate(component_names) AS place, component_values AS by_step
)
ARRAY JOIN arrayEnumerate(by_step) AS step, by_step AS value;

CREATE OR REPLACE VIEW forecast_primitives AS
SELECT id, cluster, partition, metric, origin, primitive, description, shape, activation, usage, imported
FROM forecasts
ARRAY JOIN primitive_ids AS primitive, primitive_descriptions AS description, primitive_shapes AS shape,
  primitive_activations AS activation, primitive_usages AS usage;

CREATE OR REPLACE VIEW forecast_spectrum AS
SELECT id, cluster, partition, metric, origin, period_hours, amplitude, share, has(dominant_hours, period_hours) AS dominant, imported
FROM forecasts
ARRAY JOIN spectrum_hours AS period_hours, spectrum_amplitudes AS amplitude, spectrum_shares AS share;

CREATE OR REPLACE VIEW forecast_vs_actual AS
SELECT f.id AS id, cluster, partition, metric, origin, step, time, p10, p50, p90, p99, burst_chance, over_capacity_chance, actual, d.capacity AS capacity,
  p50 - actual AS error, actual BETWEEN p10 AND p90 AS in_band, actual > burst_threshold AS burst, f.imported AS imported
FROM forecast_steps AS f
INNER JOIN (SELECT cluster, partition, metric, time, assumeNotNull(value) AS actual, capacity FROM demand WHERE value IS NOT NULL) AS d
USING (cluster, partition, metric, time)
WHERE step_ms = 3600000;
