-- The demo's judge. Being temporary, it is not in the database that `make psql` opens.

-- Stores a query's rows in a temporary table, and returns the best of three times in milliseconds.
CREATE FUNCTION pg_temp.run_into(result name, query text) RETURNS numeric LANGUAGE plpgsql AS $$
DECLARE
    explained json;
    best numeric;
BEGIN
    FOR attempt IN 1..3 LOOP
        EXECUTE 'EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) ' || query INTO explained;
        best := least(best, (explained->0->>'Planning Time')::numeric
                          + (explained->0->>'Execution Time')::numeric);
    END LOOP;
    EXECUTE format('DROP TABLE IF EXISTS pg_temp.%I', result);
    EXECUTE format('CREATE TEMPORARY TABLE %I AS %s', result, query);
    RETURN best;
END $$;

-- Times two queries, and fails unless they give the same rows. These stay in the temporary tables
-- `plain` and `tallied`.
CREATE FUNCTION pg_temp.compare(
    plain_query text, tally_query text,
    OUT equal_rows bigint, OUT plain_ms numeric, OUT pg_tally_ms numeric, OUT speedup text
) LANGUAGE plpgsql SET client_min_messages = warning AS $$
DECLARE
    stray text;
    use_cubes text := current_setting('tally.use_cubes');
BEGIN
    SET LOCAL tally.accelerate = off;
    SET LOCAL tally.use_cubes = off;
    plain_ms := round(pg_temp.run_into('plain', plain_query), 2);
    SET LOCAL tally.accelerate = on;
    PERFORM set_config('tally.use_cubes', use_cubes, true);
    pg_tally_ms := round(pg_temp.run_into('tallied', tally_query), 2);
    SELECT differing::text INTO stray
    FROM ((TABLE plain EXCEPT ALL TABLE tallied) UNION ALL (TABLE tallied EXCEPT ALL TABLE plain)) differing;
    IF FOUND THEN
        RAISE 'pg_tally and plain PostgreSQL disagree' USING DETAIL = format('Only one has the row %s.', stray);
    END IF;
    SELECT count(*) INTO equal_rows FROM plain;
    speedup := round(plain_ms / pg_tally_ms) || 'x';
END $$;
