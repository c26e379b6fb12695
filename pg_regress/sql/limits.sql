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

-- Segments count whether they are stored or new.
CREATE TABLE many AS SELECT n, 0 AS same FROM generate_series(1, 99950) AS n;
CALL tally.create_cube('segments', 'many', '{same}', '{count(*)}', segment_by => 'n', storage_budget => 1000);
INSERT INTO many SELECT 99951 + n % 50, 0 FROM generate_series(1, 500) AS n;
CALL tally.refresh_cube('segments');
SELECT count(*), sum(rows), bool_and(fresh) FROM tally.describe_segments('segments');
INSERT INTO many VALUES (0, 0);
CALL tally.refresh_cube('segments');

CREATE FUNCTION groups(count integer) RETURNS jsonb RETURN (SELECT jsonb_agg('{}'::jsonb) FROM generate_series(1, count));
SELECT tally.list_cuboids('{n}', groups(1000));
SELECT tally.list_cuboids('{n}', groups(1001));
SELECT tally.list_cuboids('{n}', jsonb_build_object('include', array_fill('n'::text, '{52000}')));
SELECT tally.list_cuboids('{n}', jsonb_build_object('include', array_fill('n'::text, '{53000}')));

CREATE TABLE days (day date) PARTITION BY LIST (day);
CALL tally.manage_partitions('days', ahead => 1001);
