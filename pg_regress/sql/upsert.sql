\i pg_regress/include/versions.sql
CREATE TABLE users (id integer PRIMARY KEY, name varchar(5) NOT NULL, city text DEFAULT 'none', seen date);

-- Columns go by name. Those left out get their default in a new row, and stay in an old one.
CALL tally.upsert('users', $$SELECT 'ann' AS name, 1 AS id UNION ALL SELECT 'bob', 2; -- two rows$$);
CALL tally.upsert('users', $$SELECT 1 AS id, 'Oslo' AS city, '2026-03-01' AS seen$$);
TABLE users ORDER BY id;

-- A rerun does not write or lock a row.
CREATE TABLE before AS SELECT id, ctid AS place, xmin AS made, xmax AS ended FROM users;
CALL tally.upsert('users', 'TABLE users');
CALL tally.upsert('users', 'SELECT id FROM users');
SELECT count(*) FROM users JOIN before USING (id) WHERE users.ctid = place AND users.xmin = made AND users.xmax = ended;

-- The greatest latest_by wins, in the batch and against the table. NULL is the least.
CREATE TABLE feed (id bigint, name text, seen date, op "char");
INSERT INTO feed VALUES (1, 'old', '2026-02-01', 'u'), (2, 'b1', '2026-03-01', 'u'), (2, 'b3', '2026-03-03', 'u'),
    (2, 'b2', '2026-03-01', 'u'), (2, 'b0', NULL, 'u'), (3, 'cy', NULL, 'u'), (3, 'cy', NULL, 'u'), (NULL, 'no', NULL, 'u'),
    (4, 'dee', '2026-03-01', 'u'), (4, 'not a valid name', '2026-03-02', 'd');
CALL tally.upsert('users', 'TABLE feed', latest_by => ' Seen', deleted_when => $$OP = 'd' -- deletes$$);
CALL tally.upsert('users', 'TABLE feed', latest_by => 'seen', deleted_when => $$op = 'd'$$);
TABLE users ORDER BY id;

-- An older delete is skipped, and a tie with the table is applied. No tombstone keeps an old row out.
CALL tally.upsert('users', $$SELECT * FROM (VALUES (1, date '2026-02-01'), (2, '2026-03-03')) AS v (id, seen)$$, 'seen', 'true');
CALL tally.upsert('users', $$SELECT 1 AS id, 'x' AS name, NULL AS seen$$, 'seen');
CALL tally.upsert('users', $$SELECT 2 AS id, 'back' AS name, '2020-01-01' AS seen$$, 'seen', 'NULL');
TABLE users ORDER BY id;

-- Rows that nothing orders. Keys are compared as the table's type.
CALL tally.upsert('users', $$SELECT * FROM (VALUES ('7', 'a'), ('07', 'b')) AS v (id, name)$$);
CALL tally.upsert('users', $$SELECT 7 AS id, name, current_date AS seen FROM unnest('{a,b}'::text[]) AS name$$, 'seen');
CALL tally.upsert('users', $$SELECT 7 AS id, 'a' AS name, gone FROM unnest('{t,f}'::boolean[]) AS gone$$, NULL, 'gone');

-- Bad input.
CALL tally.upsert('users', 'SELECT 1 AS id, 2 AS nmae');
CALL tally.upsert('users', 'SELECT 1 AS id, 2 AS nmae, true AS gone', deleted_when => 'gone');
CALL tally.upsert('users', 'SELECT *, 1 AS lsn, 2 AS "Source" FROM users');
CALL tally.upsert('users', 'SELECT 1 AS id, 2 AS id');
CALL tally.upsert('users', $$SELECT 'a' AS name$$);
CALL tally.upsert('users', $$SELECT 1 AS id, 'too long' AS name$$);
CALL tally.upsert('users', $$SELECT 1 AS id, true AS seen$$);
CALL tally.upsert('users', 'SELECT 1 AS id', 'seen');
CALL tally.upsert('users', 'SELECT 1 AS id', 'missing');
CALL tally.upsert('users', 'SELECT 1 AS id', deleted_when => 'id = missing');
CALL tally.upsert('users', 'SELECT 1 AS id', deleted_when => 'true), (false');
CALL tally.upsert('users', 'SELECT 1 AS id FROM');
CALL tally.upsert('users', 'DELETE FROM users RETURNING *');
CALL tally.upsert('users', 'TABLE users; TABLE users');
CALL tally.upsert('users', '');
CALL tally.upsert('users', NULL);
CALL tally.upsert('feed', 'TABLE feed');
CALL tally.upsert('users_pkey', 'TABLE feed');
SELECT failure($$CALL tally.upsert('users', 'SELECT 9 AS id')$$);
CREATE UNIQUE INDEX ON users (name);
CALL tally.upsert('users', $$SELECT 9 AS id, 'ann' AS name$$);
BEGIN READ ONLY;
CALL tally.upsert('users', 'TABLE users');
ROLLBACK;
TABLE users ORDER BY id;

-- Partitions, a key of two columns, odd names, and columns that are dropped, generated or lack `=`.
CREATE DOMAIN positive AS numeric NOT NULL CHECK (VALUE > 0);
CREATE TABLE "Odd ""one""" (junk integer, "The Day" date, t text COLLATE "C", b json, n positive,
    twice numeric GENERATED ALWAYS AS (n * 2) STORED, PRIMARY KEY (t, "The Day") INCLUDE (n)) PARTITION BY HASH (t);
ALTER TABLE "Odd ""one""" DROP junk;
CREATE TABLE odd_0 PARTITION OF "Odd ""one""" FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE odd_1 PARTITION OF "Odd ""one""" FOR VALUES WITH (MODULUS 2, REMAINDER 1);
SET search_path = '';
CALL tally.upsert('public."Odd ""one"""',
    $$SELECT '2026-03-01' AS "The Day", t, '{}' AS b, 1.0 AS n FROM unnest('{a,b,c,d}'::text[]) AS t$$, 'The Day');
RESET search_path;
CALL tally.upsert('"Odd ""one"""', 'TABLE "Odd ""one"""');
CALL tally.upsert('"Odd ""one"""', $$SELECT "The Day", t, CASE t WHEN 'a' THEN 1.00 END AS n FROM "Odd ""one""" WHERE t < 'c'$$,
    deleted_when => 'n IS NULL');
CALL tally.upsert('"Odd ""one"""', 'TABLE "Odd ""one"""', 'b');
TABLE "Odd ""one""" ORDER BY t;

-- A batch that spills, with large values, beside plain SQL.
SET maintenance_work_mem = '1MB';
CREATE TABLE big (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, at integer, body text);
ALTER TABLE big ALTER body SET STORAGE EXTERNAL;
CREATE TABLE big_feed (LIKE big INCLUDING STORAGE);
INSERT INTO big_feed SELECT n * 7919 % 20000, n, repeat(md5(n::text), CASE n % 500 WHEN 0 THEN 500 ELSE 1 END)
FROM generate_series(1, 50000) AS n;
CALL tally.upsert('big', 'SELECT * FROM big_feed WHERE at % 3 = 0', 'at');
CALL tally.upsert('big', 'TABLE big_feed', 'at');
SELECT count(*) AS differences
FROM big FULL JOIN (SELECT DISTINCT ON (id) * FROM big_feed ORDER BY id, at DESC) AS expected USING (id)
WHERE (big.at, big.body) IS DISTINCT FROM (expected.at, expected.body);

-- It has the caller's rights, and no others.
CREATE ROLE regress_upserter;
SET ROLE regress_upserter;
CALL tally.upsert('users', 'SELECT 1 AS id');
RESET ROLE;
GRANT SELECT, INSERT, UPDATE (city) ON users TO regress_upserter;
SET ROLE regress_upserter;
CALL tally.upsert('users', $$SELECT 1 AS id, 'Rome' AS city$$);
CALL tally.upsert('users', $$SELECT 1 AS id, 'x' AS name$$);
CALL tally.upsert('users', 'SELECT 1 AS id', deleted_when => 'true');
CALL tally.upsert('users', 'SELECT id FROM feed');
RESET ROLE;
DROP OWNED BY regress_upserter;
DROP ROLE regress_upserter;
