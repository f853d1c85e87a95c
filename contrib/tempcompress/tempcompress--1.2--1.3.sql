/* contrib/tempcompress/tempcompress--1.2--1.3.sql */

-- complain if script is sourced in psql, rather than via ALTER EXTENSION
\echo Use "ALTER EXTENSION tempcompress UPDATE TO '1.3'" to load this file. \quit

-- As in the update to 1.2, this keeps users' views and privileges.
UPDATE pg_catalog.pg_proc
SET proallargtypes = proallargtypes OPERATOR(pg_catalog.||) 'pg_catalog.int8'::pg_catalog.regtype::pg_catalog.oid,
	proargmodes = proargmodes OPERATOR(pg_catalog.||) 'o'::pg_catalog."char",
	proargnames = proargnames OPERATOR(pg_catalog.||) 'peak_bytes'::pg_catalog.text
WHERE oid OPERATOR(pg_catalog.=) 'tempcompress_trial(pg_catalog.text)'::pg_catalog.regprocedure::pg_catalog.oid;

CREATE FUNCTION tempcompress_query_stats(
	OUT datid oid,
	OUT queryid int8,
	OUT calls int8,
	OUT raw_bytes int8,
	OUT stored_bytes int8,
	OUT taken_back_bytes int8,
	OUT peak_bytes int8)
RETURNS SETOF record
AS 'MODULE_PATHNAME' LANGUAGE C PARALLEL SAFE;

CREATE VIEW tempcompress_statement_stats AS
	SELECT * FROM tempcompress_query_stats();

REVOKE ALL ON FUNCTION tempcompress_query_stats() FROM PUBLIC;
GRANT EXECUTE ON FUNCTION tempcompress_query_stats() TO pg_read_all_stats;
GRANT SELECT ON tempcompress_statement_stats TO pg_read_all_stats;
