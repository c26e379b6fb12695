\set ECHO none
\i pg_regress/include/cube.sql
\set ECHO all

CREATE ROLE cube_owner;
CREATE ROLE cube_reader;
CREATE ROLE cube_writer;
CREATE SCHEMA "it's ""ours""" AUTHORIZATION cube_owner;
GRANT USAGE ON SCHEMA "it's ""ours""" TO PUBLIC;
ALTER TABLE events OWNER TO cube_owner;
ALTER TABLE events RENAME province TO "pro""vince'";
GRANT SELECT (city, user_id) ON events TO cube_reader;
GRANT INSERT ON events TO cube_writer;
ALTER DEFAULT PRIVILEGES FOR ROLE cube_owner GRANT SELECT ON TABLES TO cube_reader;

SET ROLE cube_reader;
CALL tally.create_cube('stolen', 'events', '{city}', '{count(*)}');
SELECT * FROM tally.estimate_cube('stolen', 'events', '{city}', '{count(*)}');

-- An owner needs no more rights than that. Expressions run as the owner, whoever refreshes.
SET ROLE cube_owner;
SET search_path = "it's ""ours""", public;
CREATE FUNCTION as_owner(text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    ASSERT current_user = 'cube_owner' OR current_setting('search_path') <> 'pg_catalog, pg_temp';
    RETURN $1;
END $$;
REVOKE EXECUTE ON FUNCTION as_owner FROM PUBLIC;
CALL tally.create_cube('"a ''cube"', 'events', ARRAY['"pro""vince''"', 'city', 'as_owner(city)'],
    ARRAY['count(DISTINCT user_id)', 'sum(amount)'], segment_by => 'ts');
RESET ROLE;
CALL tally.refresh_cube('"a ''cube"', full => true);

-- A writer marks segments without any right to the cube.
SET ROLE cube_writer;
INSERT INTO events (ts, city, user_id) VALUES ('2026-03-02', 'c1', -1);
SELECT count(*) FROM events;
SELECT tally.explain('SELECT count(*) FROM events');

SET ROLE cube_reader;
SELECT * FROM compare('SELECT city, count(DISTINCT user_id) FROM events GROUP BY 1');
SET tally.use_cubes = require;
SELECT sum(amount) FROM events;
SELECT count(*) FROM events WHERE ts > '2026-03-02';
SELECT count(*) FROM (SELECT * FROM events) AS everything;
SELECT count(*) FROM events WHERE as_owner(city) = 'c1';
RESET tally.use_cubes;
SELECT count(*) FROM "a 'cube";
SELECT * FROM tally.cube_pages;
SELECT * FROM tally.cube_state;
SELECT count(*) FROM tally.cubes, tally.segments;
SELECT * FROM tally.verify_cube('"a ''cube"');
CALL tally.refresh_cube('"a ''cube"');
CALL tally.drop_cube('"a ''cube"');
CALL tally.maintain();
SELECT tally.note_change('"a ''cube"', 'events'::regclass, timestamptz '2026-03-03', 'day UTC');

-- Planning shows a role's own functions no value that it may not read.
RESET ROLE;
CREATE TABLE secrets AS SELECT 'secret' AS word FROM generate_series(1, 5000);
CALL tally.create_cube('secrets_cube', 'secrets', '{word}', '{count(*)}', segment_by => 'word');
SET ROLE cube_reader;
CREATE FUNCTION pg_temp.tell(text) RETURNS boolean STABLE LANGUAGE plpgsql AS $$ BEGIN RAISE '%', $1; END $$;
SELECT count(*) FROM secrets WHERE pg_temp.tell(word);
SELECT count(*) FROM secrets WHERE word::integer > 0;

-- Through a view, the view's owner's rights count, and the reader's on the view.
SET ROLE cube_owner;
SELECT stale_segments FROM tally.cubes;
CREATE VIEW shown AS SELECT * FROM events WHERE city = 'c2';
SET ROLE cube_reader;
SELECT * FROM compare('SELECT sum(amount) FROM shown');
SET ROLE cube_writer;
SELECT sum(amount) FROM shown;

-- Row security, also for a plan that was made before it.
SET ROLE cube_reader;
PREPARE users AS SELECT count(DISTINCT city), count(*) FROM events;
EXECUTE users;
SET ROLE cube_owner;
ALTER TABLE events ENABLE ROW LEVEL SECURITY;
CREATE POLICY some_rows ON events USING (n < 3);
SELECT * FROM compare('SELECT count(*) FROM events');
SET ROLE cube_reader;
EXECUTE users;
SELECT tally.explain('SELECT count(city) FROM events');

-- Nor does the right to read all tables get around it, through the cells or through replaced rows.
RESET ROLE;
CREATE TABLE hidden (day integer) PARTITION BY LIST (day);
ALTER TABLE hidden ENABLE ROW LEVEL SECURITY;
SET client_min_messages = warning;
CALL tally.overwrite_partitions('hidden', 'SELECT 1');
CALL tally.overwrite_partitions('hidden', 'SELECT 1 FROM generate_series(1, 2)');
GRANT pg_read_all_data TO cube_reader;
CREATE VIEW stored WITH (security_invoker) AS
SELECT EXISTS (TABLE tally.cube_pages) AS pages, EXISTS (TABLE tally.cube_state) AS state,
       EXISTS (TABLE tally_kept.hidden_1_kept2) AS kept;
TABLE stored;
SET ROLE cube_reader;
TABLE stored;
RESET ROLE;
DROP VIEW stored;
CALL tally.undo_swap('hidden', 1);
TABLE hidden;

-- A cube whose owner no longer owns the table is not refreshed.
RESET ROLE;
ALTER TABLE events OWNER TO cube_writer;
SET ROLE cube_owner;
CALL tally.refresh_cube('"a ''cube"');

RESET ROLE;
SET client_min_messages = warning;
DROP OWNED BY cube_reader, cube_writer CASCADE;
DROP OWNED BY cube_owner CASCADE;
DROP ROLE cube_owner, cube_reader, cube_writer;
