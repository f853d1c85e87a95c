/* contrib/tempcompress/tempcompress--1.0.sql */

-- complain if script is sourced in psql, rather than via CREATE EXTENSION
\echo Use "CREATE EXTENSION tempcompress" to load this file. \quit

CREATE FUNCTION tempcompress_estimate(query text, hash_batches int4 DEFAULT 0,
	OUT method text,
	OUT raw_bytes int8,
	OUT ratio float8,
	OUT compress_speed float8,
	OUT decompress_speed float8,
	OUT break_even_speed float8)
RETURNS SETOF record ROWS 2
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION tempcompress_stats(
	OUT method text,
	OUT frames_written int8,
	OUT raw_bytes int8,
	OUT stored_bytes int8,
	OUT frames_read int8,
	OUT compress_time float8,
	OUT decompress_time float8)
RETURNS SETOF record ROWS 3
AS 'MODULE_PATHNAME' LANGUAGE C PARALLEL RESTRICTED;
