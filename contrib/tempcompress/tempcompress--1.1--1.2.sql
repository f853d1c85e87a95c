/* contrib/tempcompress/tempcompress--1.1--1.2.sql */

-- complain if script is sourced in psql, rather than via ALTER EXTENSION
\echo Use "ALTER EXTENSION tempcompress UPDATE TO '1.2'" to load this file. \quit

CREATE FUNCTION tempcompress_trial(statement text,
	OUT setting text,
	OUT written_bytes int8,
	OUT taken_back_bytes int8,
	OUT cpu_time float8,
	OUT elapsed_time float8,
	OUT error text)
RETURNS SETOF record ROWS 4
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE OR REPLACE FUNCTION tempcompress_estimate(query text, hash_batches int4 DEFAULT 0,
	max_rows int8 DEFAULT 9223372036854775807,
	OUT method text,
	OUT raw_bytes int8,
	OUT ratio float8,
	OUT compress_speed float8,
	OUT decompress_speed float8,
	OUT break_even_speed float8)
RETURNS SETOF record ROWS 2
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

-- No command adds a parameter to a function, and dropping one would take users'
-- views and privileges along.  So change the catalog.  Stored calls stay valid:
-- they get defaults when planned, and ignore output columns that came later.
DO LANGUAGE plpgsql $$
DECLARE
	kept regprocedure := 'tempcompress_estimate(text, int4, int8)';
	dropped regprocedure := 'tempcompress_estimate(text, int4)';
	wanted pg_catalog.pg_proc;
	item record;
	old_path text := pg_catalog.current_setting('search_path');
	grown oid[] := ARRAY['tempcompress_stats()', 'tempcompress_database_stats(oid)']::regprocedure[];
BEGIN
	-- Others may be able to create operators in the extension's schema.
	SET LOCAL search_path = pg_catalog, pg_temp;

	UPDATE pg_proc SET proallargtypes = proallargtypes || 'int8'::regtype::oid,
		proargmodes = proargmodes || 'o'::"char",
		proargnames = proargnames || 'taken_back_bytes'::text
	WHERE oid = ANY (grown);

	-- Of the two forms, keep the one in use.  If both are, the DROP fails.
	SELECT * INTO wanted FROM pg_proc WHERE oid = kept;
	IF EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_proc'::regclass AND refobjid = dropped) THEN
		SELECT dropped, kept INTO kept, dropped;
	END IF;

	-- It gets what was granted on either, and is public only if both were.
	FOR item IN SELECT a.* FROM pg_proc p, aclexplode(proacl) a
		WHERE p.oid = dropped AND grantee NOT IN (0, proowner)
	LOOP
		EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %s %s', kept, item.grantee::regrole,
			CASE WHEN item.is_grantable THEN 'WITH GRANT OPTION' END);
	END LOOP;
	IF NOT has_function_privilege('public', dropped, 'EXECUTE') THEN
		EXECUTE format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', kept);
	END IF;

	-- Those privileges are not the extension's, so pg_dump must not omit them.
	DELETE FROM pg_init_privs WHERE classoid = 'pg_proc'::regclass AND objoid = kept;
	DELETE FROM pg_shdepend WHERE classid = 'pg_proc'::regclass AND objid = kept AND deptype = 'i'
		AND dbid = (SELECT oid FROM pg_database WHERE datname = current_database());

	EXECUTE format('DROP FUNCTION %s', dropped);
	UPDATE pg_proc SET pronargs = wanted.pronargs, pronargdefaults = wanted.pronargdefaults,
		proargtypes = wanted.proargtypes, proallargtypes = wanted.proallargtypes,
		proargmodes = wanted.proargmodes, proargnames = wanted.proargnames,
		proargdefaults = wanted.proargdefaults
	WHERE oid = kept;

	PERFORM set_config('search_path', old_path, true);
END
$$;

CREATE OR REPLACE VIEW tempcompress_server_stats AS
	SELECT d.oid AS datid, d.datname, s.*
	FROM pg_catalog.pg_database d, tempcompress_database_stats(d.oid) s;
