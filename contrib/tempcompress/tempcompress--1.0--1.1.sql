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

-- Whoever may not call that form does not get the new one by default.
DO LANGUAGE plpgsql $$
DECLARE
	added regprocedure := 'tempcompress_estimate(text, int4, int8)';
	existing regprocedure := 'tempcompress_estimate(text, int4)';
	old_path text := pg_catalog.current_setting('search_path');
	holder name;
BEGIN
	-- Others may be able to create operators in the extension's schema.
	SET LOCAL search_path = pg_catalog, pg_temp;

	FOR holder IN SELECT 'public' UNION ALL
		SELECT pg_get_userbyid(grantee) FROM pg_proc p, aclexplode(proacl)
		WHERE p.oid = added AND grantee NOT IN (0, proowner)
	LOOP
		IF NOT has_function_privilege(holder, existing, 'EXECUTE') THEN
			EXECUTE format('REVOKE ALL ON FUNCTION %s FROM %I', added, holder);
		END IF;
	END LOOP;

	PERFORM set_config('search_path', old_path, true);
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
