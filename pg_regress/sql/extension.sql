-- Every function, procedure, aggregate, view, table, type and schema explains itself in psql.
SELECT pg_describe_object(classid, objid, 0) AS without_comment
FROM pg_depend
WHERE refobjid = (SELECT oid FROM pg_extension WHERE extname = 'pg_tally')
  AND deptype = 'e'
  AND (classid IN ('pg_proc'::regclass, 'pg_namespace'::regclass)
       OR classid = 'pg_type'::regclass AND objid IN (SELECT oid FROM pg_type WHERE typelem = 0 AND typrelid = 0)
       OR classid = 'pg_class'::regclass AND objid IN (SELECT oid FROM pg_class WHERE relkind IN ('r', 'v')))
  AND NOT EXISTS (SELECT FROM pg_description WHERE (classoid, objoid) = (classid, objid))
ORDER BY 1;

-- Dropping the extension leaves nothing that stops it from being created again.
LOAD 'pg_tally';
DROP EXTENSION pg_tally;
SELECT to_regnamespace('tally') IS NULL AS schema_is_gone;
CREATE EXTENSION pg_tally;
