CREATE OR REPLACE VIEW placements AS SELECT * FROM placement_rows FINAL;
