-- The companions that stand in for the polymorphic aggregates on Citus give the same results.
-- `make test-citus` tests the substitution itself.
CREATE TABLE t AS SELECT nullif(n % 5000, 7) AS id, 'user ' || nullif(n % 3000, 7) AS name FROM generate_series(1, 9000) AS n;

SELECT tally.uniq_of_words(tally.uniq_word(id)) AS ids, count(DISTINCT id),
       tally.uniq_of_bytes(tally.uniq_bytes(name)) AS names, tally.uniq_of_rows(name), count(DISTINCT name)
FROM t;

SELECT tally.approx_of_hashes(tally.approx_hash(name), 8) = approx_count_distinct(name, 8) AS same_estimate,
       tally.sketch_of_hashes(tally.sketch_hash(name), 8)::bytea = tally.sketch_build_agg(name, 8)::bytea AS same_sketch
FROM t;

-- A value of the wrong kind is never read as the other.
SELECT tally.uniq_word(text 'a');
SELECT tally.uniq_bytes(1);
SELECT tally.uniq_bytes(jsonb '1');
