-- Version 1.0 works with this library, and can be updated.
SELECT count(*) > 0 AS have_codec FROM pg_settings, unnest(enumvals) v
WHERE name = 'temp_file_compression' AND v IN ('lz4', 'zstd') \gset
SET client_min_messages = warning;
DROP EXTENSION IF EXISTS tempcompress;
CREATE EXTENSION tempcompress VERSION '1.0';

CREATE VIEW old_calls AS SELECT
	(SELECT count(*) FROM tempcompress_stats()) AS methods,
	EXISTS (SELECT FROM tempcompress_estimate('SELECT generate_series(1, 1000)')
			WHERE raw_bytes >= 1000 * 8) = :'have_codec' AS estimated;
REVOKE EXECUTE ON FUNCTION tempcompress_estimate(text, int4) FROM PUBLIC;
TABLE old_calls;

ALTER EXTENSION tempcompress UPDATE TO '1.1';
\dx+ tempcompress
TABLE old_calls;
SELECT has_function_privilege('public', 'tempcompress_estimate(text, int4)', 'EXECUTE');
SELECT has_function_privilege('public', 'tempcompress_estimate(text, int4, int8)', 'EXECUTE');

DROP VIEW old_calls;
DROP EXTENSION tempcompress;
