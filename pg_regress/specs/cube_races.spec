# Writers, refreshes and readers of a cube never wait for each other, and no reader is misled.

setup {
    CREATE TABLE hits (day integer, id text) PARTITION BY RANGE (day);
    CREATE TABLE early PARTITION OF hits FOR VALUES FROM (0) TO (3);
    CREATE TABLE late (LIKE hits);
    INSERT INTO hits SELECT 1 + n % 2, n FROM generate_series(1, 10) AS n;
    INSERT INTO late VALUES (3, 'late');
    CALL tally.create_cube('hits_cube', 'hits', ARRAY['day'], ARRAY['count(DISTINCT id)'], segment_by => 'day');
}
teardown {
    SET client_min_messages = warning;
    DROP TABLE IF EXISTS hits, late CASCADE;
}

session writer
step mark_first { INSERT INTO hits VALUES (1, 'first'); }
step write { BEGIN; INSERT INTO hits VALUES (1, 'a'); }
step write_commit { COMMIT; }

session other
step write_too { INSERT INTO hits VALUES (1, 'b'); }
step truncate { TRUNCATE early; }
step attach { ALTER TABLE hits ATTACH PARTITION late FOR VALUES FROM (3) TO (4); }
step refresh_too { CALL tally.refresh_cube('hits_cube'); }
step maintain { CALL tally.maintain(); }
step drop { CALL tally.drop_cube('hits_cube'); }

session refresher
setup { LOAD 'pg_tally'; SET tally.use_cubes = require; }
step refresh { BEGIN; CALL tally.refresh_cube('hits_cube'); }
step replan { BEGIN; CALL tally.refresh_cube('hits_cube', full => true); }
step refresh_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM hits; }
step refresh_later { CALL tally.refresh_cube('hits_cube'); SELECT count(*) FROM hits; }
step refresh_commit { COMMIT; }

session reader
setup { LOAD 'pg_tally'; SET tally.use_cubes = require; }
step snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS started; }
step open { BEGIN; DECLARE counts CURSOR FOR SELECT count(DISTINCT id) FROM hits; }
step fetch { FETCH counts; }
step read { SELECT count(DISTINCT id) AS ids, (SELECT string_agg(segment, ' ') FROM tally.segments WHERE NOT fresh) AS stale FROM hits; }
step read_commit { COMMIT; }

# A write that commits during or after a refresh leaves its segment stale, with its own mark or
# with one that it relies on.
permutation write write_too refresh read write_commit refresh_commit read
permutation mark_first write refresh refresh_commit read write_commit read maintain read
permutation mark_first refresh write write_commit read refresh_commit read

# Refreshes take turns, and maintain() does not queue.
permutation mark_first refresh maintain refresh_too refresh_commit read

# An older snapshot keeps its cells, and sees what TRUNCATE and ATTACH do, as it would without a cube.
permutation snapshot write_too replan refresh_commit read read_commit read
permutation snapshot truncate attach read refresh refresh_commit read read_commit read
permutation refresh_snapshot write_too refresh_later refresh_commit read

# An open cursor outlasts a new plan, and holds off a drop and a TRUNCATE.
permutation open write_too replan refresh_commit fetch drop read_commit
permutation open truncate fetch read_commit read
