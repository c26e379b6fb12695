-- The limits of docs/limits.md that no other file tries: at the limit, and one past it.
CREATE TABLE t AS SELECT 1 AS n, repeat('x', 1000) AS label;
CREATE FUNCTION numbered(pattern text, count integer) RETURNS text[]
RETURN ARRAY(SELECT format(pattern, i) FROM generate_series(1, count) AS i);
\set VERBOSITY sqlstate

CALL tally.create_cube('dimensions', 't', numbered('n + %s', 63), '{count(*)}');
CALL tally.create_cube('past', 't', numbered('n + %s', 64), '{count(*)}');
CALL tally.create_cube('measures', 't', '{n}', numbered('sum(n + %s)', 100));
CALL tally.create_cube('past', 't', '{n}', numbered('sum(n + %s)', 101));
-- Thirteen dimensions, of which one is mandatory, have 4,096 cuboids.
\set groups 'jsonb_build_array(jsonb_build_object($$include$$, numbered($$n + %s$$, 13), $$mandatory$$, ARRAY[$$n + 1$$]))'
CALL tally.create_cube('cuboids', 't', numbered('n + %s', 13), '{count(*)}', aggregation_groups => :groups, storage_budget => 1000);
CALL tally.create_cube('past', 't', numbered('n + %s', 13), '{count(*)}', max_dimensions => 7, storage_budget => 1000);
CALL tally.create_cube('labels', 't', '{n}', '{count(*)}', segment_by => 'label');
SELECT cube, cardinality(dimensions) AS dimensions, cardinality(measures) AS measures, cuboids, fresh
FROM tally.cubes ORDER BY cube::text;

-- A longer value can be written, but cannot be stored in the cube.
INSERT INTO t VALUES (2, repeat('x', 1001));
CALL tally.refresh_cube('labels');

CREATE TABLE days (day date) PARTITION BY LIST (day);
CALL tally.manage_partitions('days', ahead => 1001);
