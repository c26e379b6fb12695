# Versions follow commit order, writers do not hold each other up, and no snapshot reads a wrong one.

setup
{
    CREATE TABLE t (id integer PRIMARY KEY, v text) PARTITION BY RANGE (id);
    CREATE TABLE t_default PARTITION OF t DEFAULT;
    CREATE TABLE t_low PARTITION OF t FOR VALUES FROM (0) TO (10);
    CREATE TABLE u (id integer PRIMARY KEY, v text);
    CREATE TABLE late (id integer PRIMARY KEY);
    INSERT INTO t VALUES (1, 'a'), (2, 'b');
    CALL tally.keep_versions('t');
    CALL tally.keep_versions('u');
}
teardown { DROP TABLE t, u, late; DROP TABLE IF EXISTS t_low; }

session one
step one_begin        { BEGIN; }
step one_serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step one_insert       { INSERT INTO t VALUES (3, 'one'); }
step one_insert_high  { INSERT INTO t VALUES (15, 'one'); }
step one_insert_u     { INSERT INTO u VALUES (1, 'one'); }
step one_update       { UPDATE t SET v = 'one' WHERE id = 1; }
step one_delete       { DELETE FROM t WHERE id = 1; }
step one_truncate     { TRUNCATE t; }
step one_retype       { ALTER TABLE t ALTER v TYPE char(3); }
step one_detach       { ALTER TABLE t DETACH PARTITION t_low; }
step one_split        { SELECT FROM tally.ensure_partition('t', 15); }
step one_keep         { CALL tally.keep_versions('late'); }
step one_compact      { CALL tally.keep_versions('t', '0'); }
step one_maintain     { CALL tally.compact('t'); }
step one_commit       { COMMIT; }

session two
step two_begin        { BEGIN; }
step two_repeatable   { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT; }
step two_serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step two_insert       { INSERT INTO t VALUES (4, 'two'); }
step two_insert_first { INSERT INTO t VALUES (1, 'two'); }
step two_insert_u     { INSERT INTO u VALUES (2, 'two'); }
step two_update       { UPDATE t SET v = 'two' WHERE id = 1; }
step two_start        { SELECT * FROM tally.as_of(NULL::t, 0) ORDER BY id; }
step two_changes      { SELECT * FROM tally.changes(NULL::t, 0); }
step two_late         { SELECT * FROM tally.as_of(NULL::late, 0); }
step two_restore      { CALL tally.restore('t', 0); }
step two_erase        { CALL tally.erase('t', 'id = 1'); }
step two_commit       { COMMIT; }
step show
{
    SELECT version, array_agg(t ORDER BY id) FROM tally.history('t'), tally.as_of(NULL::t, version) AS t
    GROUP BY 1 ORDER BY 1;
}

# The first to write is the last to commit, also where it then changes the other's row.
permutation one_begin one_insert two_update two_changes one_update one_commit show

# Two tables in opposite orders, and no new conflict under SERIALIZABLE or REPEATABLE READ.
permutation one_serializable two_serializable one_insert two_insert_u one_insert_u two_insert one_commit two_commit show
permutation two_repeatable one_update two_insert two_commit show

# A snapshot keeps its versions through later changes and compaction.
permutation one_compact one_update two_repeatable one_delete one_maintain two_start two_changes two_commit show

# What snapshots do not hide gives a serialization failure, but only to older ones.
permutation two_repeatable one_truncate two_start two_commit two_start
permutation two_repeatable one_retype two_changes two_commit two_start
permutation two_repeatable one_detach two_start two_commit two_start
permutation two_repeatable one_insert_high one_split two_start two_commit two_start
permutation two_repeatable one_keep two_late two_commit two_late
permutation one_begin one_truncate two_start one_commit

# Its own insert would hide the row that the snapshot still sees.
permutation two_repeatable one_delete two_insert_first two_start two_commit

# Restoring and erasing wait for writers, and miss none of their work.
permutation one_begin one_insert two_restore one_commit show
permutation one_begin one_update two_erase one_commit show
permutation two_repeatable one_update two_restore two_commit
permutation two_repeatable one_update two_erase two_commit
permutation two_begin two_update one_compact two_commit
