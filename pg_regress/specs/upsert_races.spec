# Upserts of the same keys wait for each other, and end as if one had run after the other.

setup
{
    CREATE TABLE t (id integer PRIMARY KEY, at integer);
    INSERT INTO t VALUES (1, 1), (3, 1);
}
teardown { DROP TABLE t; }

session one
step one_begin  { BEGIN; }
step one_newer  { CALL tally.upsert('t', 'SELECT id, 9 AS at FROM generate_series(1, 2) AS id', 'at'); }
step one_insert { INSERT INTO t VALUES (2, 2); }
step one_delete { DELETE FROM t WHERE id = 1; }
step one_last   { CALL tally.upsert('t', 'SELECT 3 AS id, 2 AS at', 'at'); }
step one_commit { COMMIT; }

session two
step two_repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT; }
step two_backwards  { CALL tally.upsert('t', 'SELECT id, 5 AS at FROM generate_series(3, 1, -1) AS id', 'at'); }
step two_commit     { COMMIT; }
step show           { SELECT * FROM t ORDER BY id; }

# The second has not touched key 3 while it waits, and then finds its own rows older.
permutation one_begin one_newer two_backwards one_last one_commit show

# A key that appears or goes while the upsert waits for it.
permutation one_begin one_insert two_backwards one_commit show
permutation one_begin one_delete two_backwards one_commit show
permutation two_repeatable one_insert two_backwards two_commit
