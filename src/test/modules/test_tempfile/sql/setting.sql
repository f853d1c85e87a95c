SELECT boot_val, context FROM pg_settings WHERE name = 'temp_file_compression';

SET temp_file_compression = off;
SHOW temp_file_compression;
SET temp_file_compression = no;
SHOW temp_file_compression;
SET temp_file_compression = on;
SHOW temp_file_compression;

-- The hint lists the methods, which depend on the build.
\set VERBOSITY terse
SET temp_file_compression = pglz;
SET temp_file_compression = '';

-- Compressed sizes tell of rows that a user may not see, so it takes a grant.
CREATE ROLE regress_tempfile;
SET ROLE regress_tempfile;
SET temp_file_compression = none;
RESET ROLE;
GRANT SET ON PARAMETER temp_file_compression TO regress_tempfile;
SET ROLE regress_tempfile;
SET temp_file_compression = none;
RESET ROLE;
DROP OWNED BY regress_tempfile;
DROP ROLE regress_tempfile;
