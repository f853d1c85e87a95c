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
