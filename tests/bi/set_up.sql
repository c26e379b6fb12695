-- A cube on the demo's flights, and a role that may only read them.
CALL tally.create_cube('dashboard', 'flights',
    dimensions => ARRAY['origin', 'carrier'],
    measures   => ARRAY['count(DISTINCT tailnum)', 'count(*)'],
    segment_by => 'time_hour', bucket => 'day', time_zone => 'UTC');

CREATE ROLE analyst LOGIN;
GRANT SELECT ON flights TO analyst;
ALTER ROLE analyst SET default_transaction_read_only = on;
ALTER ROLE analyst SET session_preload_libraries = 'pg_tally';
ALTER ROLE analyst SET tally.use_cubes = require;
