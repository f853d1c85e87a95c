/* contrib/tempcompress/tempcompress--1.0--1.1.sql */

-- complain if script is sourced in psql, rather than via ALTER EXTENSION
\echo Use "ALTER EXTENSION tempcompress UPDATE TO '1.1'" to load this file. \quit

-- The form without max_rows stays, with its privileges and what depends on it.
CREATE FUNCTION tempcompress_estimate(query text, hash_batches int4, max_rows int8,
	OUT method text,
	OUT raw_bytes int8,
	OUT ratio float8,
	OUT compress_speed float8,
	OUT decompress_speed float8,
	OUT break_even_speed float8)
RETURNS SETOF record ROWS 2
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

-- If that form has been withheld from the public, so is the new one.
DO LANGUAGE plpgsql $$
BEGIN
	IF NOT pg_catalog.has_function_privilege('public',
			'tempcompress_estimate(text, int4)', 'EXECUTE') THEN
		REVOKE ALL ON FUNCTION tempcompress_estimate(text, int4, int8) FROM PUBLIC;
	END IF;
END
$$;

CREATE FUNCTION tempcompress_database_stats(datid oid,
	OUT method text,
	OUT frames_written int8,
	OUT raw_bytes int8,
	OUT stored_bytes int8,
	OUT frames_read int8,
	OUT compress_time float8,
	OUT decompress_time float8)
RETURNS SETOF record ROWS 3
AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL SAFE;

CREATE VIEW tempcompress_server_stats AS
	SELECT d.oid AS datid, d.datname, s.*
	FROM pg_catalog.pg_database d, tempcompress_database_stats(d.oid) s;

CREATE FUNCTION tempcompress_server_stats_reset()
RETURNS void
AS 'MODULE_PATHNAME' LANGUAGE C PARALLEL SAFE;

REVOKE ALL ON FUNCTION tempcompress_database_stats(oid) FROM PUBLIC;
REVOKE ALL ON FUNCTION tempcompress_server_stats_reset() FROM PUBLIC;
GRANT EXECUTE ON FUNCTION tempcompress_database_stats(oid) TO pg_read_all_stats;
GRANT SELECT ON tempcompress_server_stats TO pg_read_all_stats;
