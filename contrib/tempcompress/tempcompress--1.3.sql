/* contrib/tempcompress/tempcompress--1.3.sql */

-- complain if script is sourced in psql, rather than via CREATE EXTENSION
\echo Use "CREATE EXTENSION tempcompress" to load this file. \quit

CREATE FUNCTION tempcompress_estimate(query text, hash_batches int4 DEFAULT 0,
	max_rows int8 DEFAULT 9223372036854775807,
	OUT method text,
	OUT raw_bytes int8,
	OUT ratio float8,
	OUT compress_speed float8,
	OUT decompress_speed float8,
	OUT break_even_speed float8)
RETURNS SETOF record ROWS 2
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION tempcompress_trial(statement text,
	OUT setting text,
	OUT written_bytes int8,
	OUT taken_back_bytes int8,
	OUT cpu_time float8,
	OUT elapsed_time float8,
	OUT error text,
	OUT peak_bytes int8)
RETURNS SETOF record ROWS 4
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION tempcompress_stats(
	OUT method text,
	OUT frames_written int8,
	OUT raw_bytes int8,
	OUT stored_bytes int8,
	OUT frames_read int8,
	OUT compress_time float8,
	OUT decompress_time float8,
	OUT taken_back_bytes int8)
RETURNS SETOF record ROWS 3
AS 'MODULE_PATHNAME' LANGUAGE C PARALLEL RESTRICTED;

CREATE FUNCTION tempcompress_database_stats(datid oid,
	OUT method text,
	OUT frames_written int8,
	OUT raw_bytes int8,
	OUT stored_bytes int8,
	OUT frames_read int8,
	OUT compress_time float8,
	OUT decompress_time float8,
	OUT taken_back_bytes int8)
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
