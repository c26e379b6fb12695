-- Cubes: measures that are precomputed by dimensions, and answer plain SQL.

CREATE PROCEDURE tally.create_cube(
    name text, source regclass, dimensions text[], measures text[],
    segment_by text DEFAULT NULL, bucket text DEFAULT NULL, time_zone text DEFAULT NULL,
    aggregation_groups jsonb DEFAULT NULL, max_dimensions integer DEFAULT NULL, sort_by text[] DEFAULT NULL,
    storage_budget double precision DEFAULT 2, build boolean DEFAULT true)
LANGUAGE c AS 'MODULE_PATHNAME', 'tally_create_cube';
COMMENT ON PROCEDURE tally.create_cube IS 'define a cube over a table, choose its cuboids and build them';

CREATE FUNCTION tally.estimate_cube(
    name text, source regclass, dimensions text[], measures text[],
    segment_by text DEFAULT NULL, bucket text DEFAULT NULL, time_zone text DEFAULT NULL,
    aggregation_groups jsonb DEFAULT NULL, max_dimensions integer DEFAULT NULL, sort_by text[] DEFAULT NULL,
    storage_budget double precision DEFAULT 2)
RETURNS TABLE (cuboid text[], rows bigint, bytes bigint)
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'tally_estimate_cube';
COMMENT ON FUNCTION tally.estimate_cube IS 'the cuboids that create_cube would build, and about how large they would be';

CREATE FUNCTION tally.list_cuboids(
    dimensions text[], aggregation_groups jsonb DEFAULT NULL, max_dimensions integer DEFAULT NULL)
RETURNS SETOF text[]
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'tally_list_cuboids';
COMMENT ON FUNCTION tally.list_cuboids IS 'the combinations of dimensions that some rules allow';

CREATE PROCEDURE tally.refresh_cube(name regclass, "full" boolean DEFAULT false)
LANGUAGE c AS 'MODULE_PATHNAME', 'tally_refresh_cube';
COMMENT ON PROCEDURE tally.refresh_cube IS 'rebuild the stale segments of a cube, or choose its cuboids again and rebuild all';

CREATE PROCEDURE tally.drop_cube(name regclass)
LANGUAGE c AS 'MODULE_PATHNAME', 'tally_drop_cube';
COMMENT ON PROCEDURE tally.drop_cube IS 'drop a cube with its triggers and its cells';

CREATE FUNCTION tally.verify_cube(name regclass)
RETURNS TABLE (cuboid text[], cell jsonb, in_cube jsonb, in_source jsonb)
LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'tally_verify_cube';
COMMENT ON FUNCTION tally.verify_cube IS 'the cells for which a cube and its source differ';

CREATE FUNCTION tally.explain(query text) RETURNS text
LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'tally_explain';
COMMENT ON FUNCTION tally.explain IS 'which cuboid would answer a query, or why none would';

-- What a cube's view and triggers are written with. Dumps name these, so their signatures stay.

CREATE FUNCTION tally.is_cube(options text, segments bigint) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN true;
COMMENT ON FUNCTION tally.is_cube IS 'marks a view as the definition of a cube, and holds its options';

CREATE FUNCTION tally.note_change(cube regclass, partition oid, segment "any", rule text) RETURNS boolean
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'tally_note_change';
COMMENT ON FUNCTION tally.note_change IS 'the condition of a cube''s triggers: marks a segment as stale, and is false';

CREATE FUNCTION tally.cube_trigger() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'tally_ignore_row';
COMMENT ON FUNCTION tally.cube_trigger IS 'the function of a cube''s triggers, which does nothing';

-- Storage. It is not dumped, no role is granted anything on it, and only the library writes it.

CREATE TABLE tally.cube_pages (cube oid NOT NULL, page integer NOT NULL, blob bigint NOT NULL, bytes bytea NOT NULL)
WITH (autovacuum_vacuum_scale_factor = 0.05);
ALTER TABLE tally.cube_pages ALTER bytes SET STORAGE plain, ALTER bytes SET STATISTICS 0, REPLICA IDENTITY NOTHING;
CREATE INDEX cube_pages_key ON tally.cube_pages (cube, blob, page);
COMMENT ON TABLE tally.cube_pages IS 'the cells and dictionaries of all cubes';

CREATE TABLE tally.cube_state (LIKE tally.cube_pages INCLUDING STORAGE);
ALTER TABLE tally.cube_state ALTER bytes SET STATISTICS 0, REPLICA IDENTITY NOTHING;
CREATE INDEX cube_state_key ON tally.cube_state (cube, blob, page);
COMMENT ON TABLE tally.cube_state IS 'what each cube has stored, and which of its segments have changed';

-- Without policies, this keeps out pg_read_all_data and pg_write_all_data.
ALTER TABLE tally.cube_pages ENABLE ROW LEVEL SECURITY;
ALTER TABLE tally.cube_state ENABLE ROW LEVEL SECURITY;

CREATE SEQUENCE tally.cube_blobs MINVALUE 2;
COMMENT ON SEQUENCE tally.cube_blobs IS 'numbers the blobs in tally.cube_pages';

-- A publication of all tables would bring another server's rows here.
CREATE TRIGGER keep_out BEFORE INSERT ON tally.cube_pages FOR EACH ROW EXECUTE FUNCTION tally.cube_trigger();
CREATE TRIGGER keep_out BEFORE INSERT ON tally.cube_state FOR EACH ROW EXECUTE FUNCTION tally.cube_trigger();
ALTER TABLE tally.cube_pages ENABLE ALWAYS TRIGGER keep_out;
ALTER TABLE tally.cube_state ENABLE ALWAYS TRIGGER keep_out;

-- Views. A role sees the cubes whose source it owns or may read in full.

CREATE VIEW tally.cube_definitions AS
SELECT DISTINCT ev_class::regclass AS cube
FROM pg_catalog.pg_depend JOIN pg_catalog.pg_rewrite ON (classid, objid) = (pg_rewrite.tableoid, pg_rewrite.oid)
WHERE (refclassid, refobjid) = ('pg_catalog.pg_proc'::regclass, pg_catalog.to_regproc('tally.is_cube'));
COMMENT ON VIEW tally.cube_definitions IS 'the views that define cubes';

CREATE FUNCTION tally.describe_cube(cube regclass)
RETURNS TABLE (
    source regclass, dimensions text[], measures text[], segment_by text, bucket text, time_zone text, sort_by text[],
    storage_budget double precision, cuboids integer, segments integer, stale_segments integer, fresh boolean,
    bytes bigint, source_bytes bigint, expansion_ratio numeric, last_refresh timestamptz)
LANGUAGE c STABLE STRICT ROWS 1 AS 'MODULE_PATHNAME', 'tally_describe_cube';
COMMENT ON FUNCTION tally.describe_cube IS 'a row of tally.cubes';

CREATE FUNCTION tally.describe_cuboids(cube regclass) RETURNS TABLE (cuboid text[], rows bigint, bytes bigint)
LANGUAGE c STABLE STRICT ROWS 30 AS 'MODULE_PATHNAME', 'tally_describe_cuboids';
COMMENT ON FUNCTION tally.describe_cuboids IS 'a cube''s rows of tally.cuboids';

CREATE FUNCTION tally.describe_segments(cube regclass)
RETURNS TABLE (partition regclass, segment text, fresh boolean, rows bigint, bytes bigint, last_refresh timestamptz)
LANGUAGE c STABLE STRICT ROWS 100 AS 'MODULE_PATHNAME', 'tally_describe_segments';
COMMENT ON FUNCTION tally.describe_segments IS 'a cube''s rows of tally.segments';

CREATE VIEW tally.cubes AS SELECT * FROM tally.cube_definitions, tally.describe_cube(cube);
COMMENT ON VIEW tally.cubes IS 'each cube''s definition, size and freshness';

CREATE VIEW tally.cuboids AS SELECT * FROM tally.cube_definitions, tally.describe_cuboids(cube);
COMMENT ON VIEW tally.cuboids IS 'the cuboids that each cube has stored';

CREATE VIEW tally.segments AS SELECT * FROM tally.cube_definitions, tally.describe_segments(cube);
COMMENT ON VIEW tally.segments IS 'each cube''s segments, and whether they are fresh';

GRANT SELECT ON tally.cube_definitions, tally.cubes, tally.cuboids, tally.segments TO PUBLIC;

-- What the planner rewrites queries with.

CREATE FUNCTION tally.cube_cells(VARIADIC "any") RETURNS SETOF record
LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'tally_not_callable';
COMMENT ON FUNCTION tally.cube_cells IS 'planner support: stands for a scan of cells';

CREATE FUNCTION tally.kept_apart(anyelement, bigint) RETURNS anyelement
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'tally_first_argument';
COMMENT ON FUNCTION tally.kept_apart IS 'planner support: its first argument, as an expression of its own';

CREATE FUNCTION tally.cut_at(anyelement, anyarray, boolean) RETURNS anyelement
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'tally_first_argument';
COMMENT ON FUNCTION tally.cut_at IS 'planner support: a time that is only compared with those in the array';

CREATE TYPE tally.cell_set;

CREATE FUNCTION tally.cell_set_in(cstring) RETURNS tally.cell_set
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'tally_not_callable';
COMMENT ON FUNCTION tally.cell_set_in IS 'refuses text input';

CREATE FUNCTION tally.cell_set_out(tally.cell_set) RETURNS cstring
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'tally_not_callable';
COMMENT ON FUNCTION tally.cell_set_out IS 'refuses text output';

CREATE TYPE tally.cell_set (
    INPUT = tally.cell_set_in, OUTPUT = tally.cell_set_out, INTERNALLENGTH = 32, ALIGNMENT = double
);
COMMENT ON TYPE tally.cell_set IS 'planner support: where a running scan has a cell''s ids or sketch';

CREATE FUNCTION tally.merge_distinct_trans(internal, tally.cell_set) RETURNS internal
LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'tally_merge_distinct_trans';
COMMENT ON FUNCTION tally.merge_distinct_trans IS 'aggregate support: adds a cell''s ids';

CREATE FUNCTION tally.merge_distinct_final(internal) RETURNS bigint
LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'tally_merge_distinct_final';
COMMENT ON FUNCTION tally.merge_distinct_final IS 'aggregate support: counts the different ids';

CREATE AGGREGATE tally.merge_distinct(tally.cell_set) (
    STYPE = internal, SSPACE = 128, SFUNC = tally.merge_distinct_trans,
    FINALFUNC = tally.merge_distinct_final, PARALLEL = RESTRICTED
);
COMMENT ON AGGREGATE tally.merge_distinct(tally.cell_set) IS 'planner support: count(DISTINCT ...) over cells';

CREATE FUNCTION tally.merge_estimate_trans(internal, tally.cell_set, integer) RETURNS internal
LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'tally_merge_estimate_trans';
COMMENT ON FUNCTION tally.merge_estimate_trans IS 'aggregate support: adds a cell''s sketch';

CREATE AGGREGATE tally.merge_estimate(tally.cell_set, integer) (
    STYPE = internal, SSPACE = 256, SFUNC = tally.merge_estimate_trans,
    FINALFUNC = tally.approx_final, PARALLEL = RESTRICTED
);
COMMENT ON AGGREGATE tally.merge_estimate(tally.cell_set, integer) IS 'planner support: approx_count_distinct over cells';

CREATE AGGREGATE tally.total(bigint) (
    STYPE = bigint, INITCOND = '0', SFUNC = pg_catalog.int8pl, COMBINEFUNC = pg_catalog.int8pl, PARALLEL = SAFE
);
COMMENT ON AGGREGATE tally.total(bigint) IS 'planner support: count over cells';
