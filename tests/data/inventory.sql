-- A row for each object of the extension: a line that is the same on every version of PostgreSQL,
-- and the rest of its definition, which is compared only within one server.
WITH members AS (
    SELECT classid, objid FROM pg_depend
    WHERE refclassid = 'pg_extension'::regclass AND deptype = 'e'
      AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'pg_tally')
      -- From 17, array types and tables' row types count as members.
      AND NOT EXISTS (SELECT FROM pg_type WHERE (tableoid, oid) = (classid, objid) AND (typelem <> 0 OR typrelid <> 0))
), facts (classid, objid, summary, definition) AS (
    SELECT p.tableoid, p.oid,
           concat_ws(' ', 'returns ' || pg_get_function_result(p.oid),
                     'of (' || nullif(pg_get_function_arguments(p.oid), oidvectortypes(proargtypes)) || ')',
                     CASE provolatile WHEN 'i' THEN 'immutable' WHEN 's' THEN 'stable' END,
                     CASE WHEN proisstrict THEN 'strict' END, CASE WHEN proparallel = 's' THEN 'parallel' END,
                     CASE WHEN prosecdef THEN 'security definer' END, CASE WHEN proacl IS NOT NULL THEN 'restricted' END),
           concat(proacl, CASE WHEN prokind = 'a' THEN (to_jsonb(a) - '{aggsortop,aggtranstype,aggmtranstype}'::text[])::text
                               ELSE pg_get_functiondef(p.oid) END)
    FROM pg_proc AS p LEFT JOIN pg_aggregate AS a ON aggfnoid = p.oid
    WHERE p.oid IN (SELECT objid FROM members)
    UNION ALL
    SELECT c.tableoid, c.oid,
           concat('(', (SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum)
                        FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped), ')',
                  (SELECT ' dumped' FROM pg_extension WHERE c.oid = ANY (extconfig))),
           concat(relacl, reloptions, relrowsecurity, pg_get_viewdef(c.oid),
                  (SELECT extcondition[array_position(extconfig, c.oid)] FROM pg_extension WHERE extname = 'pg_tally'),
                  ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnotnull ORDER BY 1),
                  ARRAY(SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = c.oid ORDER BY adnum),
                  ARRAY(SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = c.oid ORDER BY 1),
                  ARRAY(SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = c.oid ORDER BY 1),
                  ARRAY(SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal ORDER BY 1),
                  ARRAY(SELECT pg_get_expr(polqual, polrelid) FROM pg_policy WHERE polrelid = c.oid ORDER BY 1))
    FROM pg_class AS c WHERE c.oid IN (SELECT objid FROM members)
    UNION ALL
    SELECT tableoid, oid, NULL, concat_ws(' ', typinput, typoutput, typreceive, typsend, typanalyze, typstorage, typispreferred)
    FROM pg_type
    UNION ALL
    SELECT tableoid, oid, NULL, concat_ws(' ', oprcode, oprcom::regoperator, oprnegate::regoperator, oprrest, oprjoin, oprcanhash, oprcanmerge)
    FROM pg_operator
    UNION ALL
    SELECT tableoid, oid, CASE castcontext WHEN 'i' THEN 'implicit' WHEN 'a' THEN 'on assignment' END, castfunc::regprocedure::text
    FROM pg_cast
    UNION ALL
    SELECT tableoid, oid, NULL, nspacl::text FROM pg_namespace
    UNION ALL
    SELECT tableoid, oid, 'on ' || evtevent, concat_ws(' ', evtfoid::regproc, evtenabled, evttags) FROM pg_event_trigger
)
SELECT concat_ws(' ', pg_describe_object(classid, objid, 0), summary) COLLATE "C" AS line,
       concat(definition, (SELECT description FROM pg_description WHERE (classoid, objoid, objsubid) = (classid, objid, 0)))
FROM members LEFT JOIN facts USING (classid, objid)
ORDER BY line
