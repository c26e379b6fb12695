-- What the planner puts in place of the polymorphic aggregates in a query on Citus's tables.
-- Citus can split only an aggregate whose argument types are concrete. So a function makes each
-- value a key or a hash, where its type is known, and an aggregate of those does the rest.

CREATE FUNCTION tally.uniq_word(anycompatible) RETURNS bigint
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'tally_uniq_word';
COMMENT ON FUNCTION tally.uniq_word IS 'Citus support: the key of a value that fits in a word';

CREATE FUNCTION tally.uniq_bytes(anycompatible) RETURNS bytea
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'tally_uniq_bytes';
COMMENT ON FUNCTION tally.uniq_bytes IS 'Citus support: the key of a longer value';

CREATE FUNCTION tally.uniq_word_trans(internal, bigint) RETURNS internal
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'tally_uniq_word_trans';
COMMENT ON FUNCTION tally.uniq_word_trans IS 'aggregate support: adds a key';

CREATE FUNCTION tally.uniq_bytes_trans(internal, bytea) RETURNS internal
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'tally_uniq_bytes_trans';
COMMENT ON FUNCTION tally.uniq_bytes_trans IS 'aggregate support: adds a key';

CREATE AGGREGATE tally.uniq_of_words(bigint) (
    STYPE = internal, SSPACE = 256, SFUNC = tally.uniq_word_trans, FINALFUNC = tally.uniq_final,
    COMBINEFUNC = tally.uniq_combine, SERIALFUNC = tally.uniq_serialize,
    DESERIALFUNC = tally.uniq_deserialize, PARALLEL = SAFE
);
COMMENT ON AGGREGATE tally.uniq_of_words(bigint) IS 'Citus support: uniq, of the keys from tally.uniq_word';

CREATE AGGREGATE tally.uniq_of_bytes(bytea) (
    STYPE = internal, SSPACE = 256, SFUNC = tally.uniq_bytes_trans, FINALFUNC = tally.uniq_final,
    COMBINEFUNC = tally.uniq_combine, SERIALFUNC = tally.uniq_serialize,
    DESERIALFUNC = tally.uniq_deserialize, PARALLEL = SAFE
);
COMMENT ON AGGREGATE tally.uniq_of_bytes(bytea) IS 'Citus support: uniq, of the keys from tally.uniq_bytes';

-- With no combine function, Citus brings the rows together instead of trying to split it.
CREATE AGGREGATE tally.uniq_of_rows(anycompatible) (
    STYPE = internal, SSPACE = 256, SFUNC = tally.uniq_trans, FINALFUNC = tally.uniq_final, PARALLEL = SAFE
);
COMMENT ON AGGREGATE tally.uniq_of_rows(anycompatible) IS
    'Citus support: uniq, of values that only their own type can compare';

CREATE FUNCTION tally.approx_hash(anycompatible) RETURNS bigint
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'tally_approx_hash';
COMMENT ON FUNCTION tally.approx_hash IS 'Citus support: the hash that approx_count_distinct gives a value';

CREATE FUNCTION tally.sketch_hash(anycompatible) RETURNS bigint
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'tally_sketch_hash';
COMMENT ON FUNCTION tally.sketch_hash IS 'Citus support: the hash that a stored sketch gives a value';

CREATE FUNCTION tally.sketch_hash_trans(internal, bigint, integer) RETURNS internal
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'tally_sketch_hash_trans';
COMMENT ON FUNCTION tally.sketch_hash_trans IS 'aggregate support: adds a hash';

CREATE AGGREGATE tally.approx_of_hashes(bigint, bits integer) (
    STYPE = internal, SSPACE = 256, SFUNC = tally.sketch_hash_trans,
    FINALFUNC = tally.approx_final, COMBINEFUNC = tally.sketch_build_combine,
    SERIALFUNC = tally.sketch_serialize, DESERIALFUNC = tally.sketch_deserialize, PARALLEL = SAFE
);
COMMENT ON AGGREGATE tally.approx_of_hashes(bigint, integer) IS
    'Citus support: approx_count_distinct, of the hashes from tally.approx_hash';

CREATE AGGREGATE tally.sketch_of_hashes(bigint, bits integer) (
    STYPE = internal, SSPACE = 256, SFUNC = tally.sketch_hash_trans,
    FINALFUNC = tally.sketch_build_final, COMBINEFUNC = tally.sketch_build_combine,
    SERIALFUNC = tally.sketch_serialize, DESERIALFUNC = tally.sketch_deserialize, PARALLEL = SAFE
);
COMMENT ON AGGREGATE tally.sketch_of_hashes(bigint, integer) IS
    'Citus support: tally.sketch_build_agg, of the hashes from tally.sketch_hash';
