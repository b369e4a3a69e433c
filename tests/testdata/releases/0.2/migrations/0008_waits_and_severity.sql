-- The 90th percentile of a job's start, and each warning's severity. Earlier warnings count as the middle one.

ALTER TABLE placement_rows
  ADD COLUMN IF NOT EXISTS start_by Nullable(DateTime64(3, 'UTC'));

ALTER TABLE warning_rows
  ADD COLUMN IF NOT EXISTS severity LowCardinality(String) DEFAULT 'warning';

CREATE OR REPLACE VIEW placements AS SELECT * FROM placement_rows FINAL;

CREATE OR REPLACE VIEW warnings AS SELECT * FROM warning_rows FINAL;
