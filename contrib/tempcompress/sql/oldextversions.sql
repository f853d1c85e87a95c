-- Old versions work with this library, and can be updated.
SELECT count(*) > 0 AS have_codec FROM pg_settings, unnest(enumvals) v
WHERE name = 'temp_file_compression' AND v IN ('lz4', 'zstd') \gset
SET client_min_messages = warning;
DROP EXTENSION IF EXISTS tempcompress;
CREATE ROLE regress_tempcompress_a;
CREATE ROLE regress_tempcompress_b;

CREATE VIEW members AS
	SELECT proname, pg_get_functiondef(p.oid) AS definition, i.initprivs::text
	FROM pg_proc p LEFT JOIN pg_init_privs i ON classoid = p.tableoid AND objoid = p.oid
	WHERE proname LIKE 'tempcompress%'
	UNION ALL
	SELECT relname, pg_get_viewdef(c.oid), i.initprivs::text
	FROM pg_class c LEFT JOIN pg_init_privs i ON classoid = c.tableoid AND objoid = c.oid
	WHERE relname LIKE 'tempcompress%';
CREATE VIEW privileges AS
	SELECT p.oid::regprocedure::text COLLATE "C" AS function,
		grantee::regrole::text COLLATE "C" AS grantee, is_grantable
	FROM pg_proc p, aclexplode(coalesce(proacl, acldefault('f', proowner)))
	WHERE proname ~ '^tempcompress_(estimate|stats|database)' AND grantee <> proowner
	ORDER BY 1, 2;
CREATE EXTENSION tempcompress;
CREATE TABLE fresh AS TABLE members;
CREATE VIEW differences AS
	(TABLE fresh EXCEPT TABLE members) UNION ALL (TABLE members EXCEPT TABLE fresh);
DROP EXTENSION tempcompress;

-- From 1.0
CREATE EXTENSION tempcompress VERSION '1.0';
CREATE VIEW old_stats AS SELECT * FROM tempcompress_stats();
CREATE VIEW old_calls AS SELECT
	(SELECT count(*) FROM old_stats s, json_object_keys(to_json(s))) / 3 AS columns,
	EXISTS (SELECT FROM tempcompress_estimate('SELECT generate_series(1, 1000)')
			WHERE raw_bytes >= 1000 * 8) = :'have_codec' AS estimated;
REVOKE EXECUTE ON FUNCTION tempcompress_estimate, tempcompress_stats FROM PUBLIC;
GRANT EXECUTE ON FUNCTION tempcompress_estimate, tempcompress_stats TO regress_tempcompress_a;
TABLE old_calls;

ALTER EXTENSION tempcompress UPDATE;
\dx+ tempcompress
TABLE differences;
TABLE privileges;
TABLE old_calls;
\sv old_stats
SELECT count(taken_back_bytes) FROM tempcompress_stats();
DROP VIEW old_calls, old_stats;
DROP EXTENSION tempcompress;

-- Default privileges do not undo a REVOKE.
CREATE EXTENSION tempcompress VERSION '1.0';
REVOKE EXECUTE ON FUNCTION tempcompress_estimate FROM PUBLIC;
ALTER DEFAULT PRIVILEGES GRANT EXECUTE ON FUNCTIONS TO regress_tempcompress_b;
ALTER EXTENSION tempcompress UPDATE;
ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM regress_tempcompress_b;
SELECT count(*) FROM privileges WHERE function ~ 'estimate';
DROP EXTENSION tempcompress;

-- From 1.2
CREATE EXTENSION tempcompress VERSION '1.2';
CREATE VIEW old_trial AS SELECT * FROM tempcompress_trial('SELECT 1');
SELECT setting, error FROM old_trial WHERE setting = 'auto';
ALTER EXTENSION tempcompress UPDATE;
TABLE differences;
SELECT setting, error FROM old_trial WHERE setting = 'auto';
DROP VIEW old_trial;
DROP EXTENSION tempcompress;

-- From 1.1, which has two forms of tempcompress_estimate()
CREATE EXTENSION tempcompress VERSION '1.1';
CREATE VIEW old_server AS SELECT * FROM tempcompress_server_stats;
CREATE VIEW short_call AS SELECT * FROM tempcompress_estimate('SELECT 1');
CREATE VIEW long_call AS SELECT (count(*) > 0) = :'have_codec' AS estimated
	FROM tempcompress_estimate('SELECT 1 / (3 - g) FROM generate_series(1, 9) g', 0, 2);
REVOKE EXECUTE ON FUNCTION tempcompress_estimate(text, int4) FROM PUBLIC;
GRANT EXECUTE ON FUNCTION tempcompress_estimate(text, int4) TO regress_tempcompress_a
	WITH GRANT OPTION;
GRANT EXECUTE ON FUNCTION tempcompress_estimate(text, int4, int8) TO regress_tempcompress_b;
REVOKE EXECUTE ON FUNCTION tempcompress_database_stats FROM pg_read_all_stats;
GRANT SELECT ON tempcompress_server_stats TO regress_tempcompress_b;
TABLE long_call;

-- Only one of them can keep its dependents.
\set VERBOSITY terse
ALTER EXTENSION tempcompress UPDATE;
SELECT extversion FROM pg_extension WHERE extname = 'tempcompress';
TABLE privileges;
DROP VIEW short_call;
ALTER EXTENSION tempcompress UPDATE;
TABLE differences;
TABLE privileges;
TABLE long_call;
SELECT has_table_privilege('regress_tempcompress_b', 'tempcompress_server_stats', 'SELECT');

DROP VIEW long_call, old_server;
DROP EXTENSION tempcompress;
DROP ROLE regress_tempcompress_a, regress_tempcompress_b;
