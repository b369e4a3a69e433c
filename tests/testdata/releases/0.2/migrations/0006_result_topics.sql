-- The results of a new topic, as after a move to another Kafka, may count their revisions from 1 again.
-- The sink adds `revision_base` to them, so that they replace the rows that came from the earlier topic.

CREATE TABLE IF NOT EXISTS result_topics (
  topic_id String,
  revision_base Int32
) ENGINE = MergeTree ORDER BY topic_id
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;
