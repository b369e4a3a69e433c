-- Prices, and what jobs cost and the advice saved. The views work these out as internal/results does, and a test compares the two.

CREATE TABLE IF NOT EXISTS price_rows (
  stored DateTime64(3, 'UTC'),
  priced Bool,
  currency String,
  gpu_names Array(String) COMMENT 'The words that a model must have, the most particular first',
  gpu_prices Array(Float64),
  cpu_price Float64,
  ram_gib_price Float64
) ENGINE = ReplacingMergeTree(stored) ORDER BY tuple();

ALTER TABLE job_rows
  ADD COLUMN IF NOT EXISTS gpu_energy_j Nullable(Float64),
  ADD COLUMN IF NOT EXISTS mem_cut_from Nullable(Float64),
  ADD COLUMN IF NOT EXISTS vram_cut_from Nullable(Float64),
  ADD COLUMN IF NOT EXISTS vram_killed Bool;

ALTER TABLE sizing_rows
  ADD COLUMN IF NOT EXISTS advised_card_bytes Nullable(Float64),
  ADD COLUMN IF NOT EXISTS uptake_quantities Array(String),
  ADD COLUMN IF NOT EXISTS uptake_earlier Array(Float64),
  ADD COLUMN IF NOT EXISTS uptake_earlier_models Array(String),
  ADD COLUMN IF NOT EXISTS uptake_followed Array(Bool);

ALTER TABLE placement_rows
  ADD COLUMN IF NOT EXISTS first_start Nullable(DateTime64(3, 'UTC')),
  ADD COLUMN IF NOT EXISTS first_start_by Nullable(DateTime64(3, 'UTC'));

CREATE OR REPLACE VIEW jobs AS SELECT * FROM job_rows FINAL;

CREATE OR REPLACE VIEW sizings AS SELECT * FROM sizing_rows FINAL;

CREATE OR REPLACE VIEW placements AS SELECT * FROM placement_rows FINAL;

-- It has one row, even before any prices are stored.
CREATE OR REPLACE VIEW prices AS
SELECT latest.1 AS priced, latest.2 AS currency, latest.3 AS gpu_names, latest.4 AS gpu_prices, latest.5 AS cpu_price, latest.6 AS ram_gib_price
FROM (SELECT argMax((priced, currency, gpu_names, gpu_prices, cpu_price, ram_gib_price), stored) AS latest FROM price_rows);

CREATE OR REPLACE VIEW costs AS
WITH
  NOT step_out_of_memory AND state IN ('COMPLETED', '') AS succeeded,
  ifNull(nullIf(nodes, 0), 1) * hours / 1073741824 AS per_node_byte,
  ifNull(nullIf(gpus, 0), 1) * hours / 1073741824 AS per_gpu_byte
SELECT id, cluster, submit, end, job_id, user, account, partition, if(workload_key = '', name, workload_key) AS workload, gpu_model,
  greatest(1000, dateDiff('millisecond', ifNull(start, submit), assumeNotNull(end))) / 3600000 AS hours,
  gpus * ifNull(gpu_share, 1) * hours AS gpu_hours,
  if(gpu_hours > 0, gpu_hours * (1 - gpu_busy), NULL) AS idle_gpu_hours,
  cpus * hours AS cpu_hours,
  if(succeeded AND cpus > 0 AND start IS NOT NULL AND cpu_time_s IS NOT NULL, greatest(0, cpu_hours - cpu_time_s / 3600), NULL) AS idle_cpu_hours,
  if(succeeded AND mem_request_bytes > 0 AND peak_mem_bytes > 0 AND ifNull(peak_mem_coverage, 1) >= 0.5,
    greatest(0, mem_request_bytes - peak_mem_bytes) * per_node_byte, NULL) AS unused_ram_gib_hours,
  if(succeeded AND gpu_capacity_bytes > 0 AND peak_vram_bytes > 0 AND ifNull(peak_vram_coverage, 1) >= 0.5,
    greatest(0, gpu_capacity_bytes - peak_vram_bytes) * per_gpu_byte, NULL) AS unused_vram_gib_hours,
  gpu_energy_j / 3600000 AS gpu_energy_kwh,
  if(empty(gpu_prices), if(priced, 0, NULL), arrayElementOrNull(gpu_prices, arrayFirstIndex(name -> hasAll(extractAll(lowerUTF8(gpu_model), '[\\pL\\pN]+'), splitByWhitespace(name)), gpu_names))) AS gpu_price,
  if(priced, if(gpu_hours > 0, gpu_hours * gpu_price, 0) + ifNull(cpu_hours, 0) * cpu_price + ifNull(mem_request_bytes, 0) * per_node_byte * ram_gib_price, NULL) AS cost,
  if(cost IS NOT NULL AND ((idle_gpu_hours IS NOT NULL AND gpu_price > 0) OR (idle_cpu_hours IS NOT NULL AND cpu_price > 0) OR (unused_ram_gib_hours IS NOT NULL AND ram_gib_price > 0)),
    ifNull(idle_gpu_hours * gpu_price, 0) + ifNull(idle_cpu_hours, 0) * cpu_price + ifNull(unused_ram_gib_hours, 0) * ram_gib_price, NULL) AS wasted_cost,
  currency
FROM jobs CROSS JOIN prices
WHERE end IS NOT NULL AND (start IS NOT NULL OR succeeded);

CREATE OR REPLACE VIEW savings AS
WITH
  mapFromArrays(uptake_quantities, arrayMap((earlier, is_followed) -> earlier * is_followed, uptake_earlier, uptake_followed)) AS taken,
  ifNull(nullIf(taken['mem'], 0), mem_cut_from) AS earlier_mem,
  ifNull(nullIf(taken['vram'], 0), vram_cut_from) AS earlier_vram,
  uptake_earlier_models[indexOf(uptake_quantities, 'vram')] AS earlier_model,
  if(empty(gpu_prices), if(priced, 0, NULL), arrayElementOrNull(gpu_prices, arrayFirstIndex(name -> hasAll(extractAll(lowerUTF8(earlier_model), '[\\pL\\pN]+'), splitByWhitespace(name)), gpu_names))) AS earlier_price,
  ifNull(nullIf(nodes, 0), 1) * hours / 1073741824 AS per_node_byte,
  ifNull(nullIf(gpus, 0), 1) * hours AS card_hours,
  ifNull(earlier_mem IS NULL AND unused_ram_gib_hours IS NOT NULL AND mem_recommended_bytes < mem_request_bytes, 0) AS could_cut_mem,
  ifNull(earlier_vram IS NULL AND unused_vram_gib_hours IS NOT NULL AND advised_card_bytes < gpu_capacity_bytes, 0) AS could_move
SELECT id, cluster, submit, end, job_id, user, account, workload,
  multiIf(has(uptake_followed, true), 'by_hand', mem_cut_from IS NOT NULL OR vram_cut_from IS NOT NULL, 'by_adapter', notEmpty(uptake_quantities), 'no', '') AS followed,
  toBool((earlier_mem IS NOT NULL AND (state = 'OUT_OF_MEMORY' OR step_out_of_memory)) OR (earlier_vram IS NOT NULL AND vram_killed) OR (taken['run_time'] > 0 AND state = 'TIMEOUT')) AS killed,
  if(killed, 0, ifNull((earlier_mem - mem_request_bytes) * per_node_byte, 0)) AS freed_ram_gib_hours,
  if(killed, 0, ifNull((nullIf(taken['cpus'], 0) - cpus) * hours, 0)) AS freed_cpu_hours,
  if(killed, 0, ifNull((1 - gpu_capacity_bytes / earlier_vram) * card_hours, 0)) AS freed_gpu_hours,
  if(priced, freed_ram_gib_hours * ram_gib_price + freed_cpu_hours * cpu_price
    + ifNull(if(taken['vram'] > 0 AND NOT killed, (earlier_price - gpu_price) * gpu_hours, freed_gpu_hours * gpu_price), 0), NULL) AS freed_cost,
  if(priced, if(killed, ifNull(cost, 0), 0), NULL) AS killed_cost,
  if(could_cut_mem, (if(mem_recommended_bytes < peak_mem_bytes, 0, mem_request_bytes) - mem_recommended_bytes) * per_node_byte, 0) AS would_free_ram_gib_hours,
  if(taken['cpus'] = 0 AND idle_cpu_hours IS NOT NULL AND cpus_recommended < cpus, (cpus - cpus_recommended) * hours, 0) AS would_free_cpu_hours,
  if(could_move, (if(advised_card_bytes < peak_vram_bytes, 0, 1) - advised_card_bytes / gpu_capacity_bytes) * card_hours, 0) AS would_free_gpu_hours,
  toBool(ifNull((could_cut_mem AND mem_recommended_bytes < peak_mem_bytes) OR (could_move AND advised_card_bytes < peak_vram_bytes), 0)) AS would_be_killed,
  start, first_start, first_start_by
FROM (
  SELECT * FROM (
    SELECT * FROM (
      SELECT * FROM (SELECT * EXCEPT (currency) FROM costs) AS c
      INNER JOIN (
        SELECT cluster, submit, id, start, state, step_out_of_memory, vram_killed, nodes, cpus, gpus, mem_request_bytes, gpu_capacity_bytes,
          peak_mem_bytes, peak_vram_bytes, mem_cut_from, vram_cut_from
        FROM jobs
      ) AS j USING (cluster, submit, id)
    ) AS cj
    LEFT JOIN (
      SELECT cluster, submit, id, mem_recommended_bytes, cpus_recommended, advised_card_bytes, uptake_quantities, uptake_earlier, uptake_earlier_models, uptake_followed
      FROM sizings
    ) AS s USING (cluster, submit, id)
  ) AS cjs
  LEFT JOIN (SELECT cluster, submit, id, first_start, first_start_by FROM placements) AS p USING (cluster, submit, id)
) AS every CROSS JOIN prices;
