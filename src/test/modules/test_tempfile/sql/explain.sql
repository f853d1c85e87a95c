SELECT NOT EXISTS (TABLE compression_methods) AS skip_test \gset
\if :skip_test
\quit
\endif

SET max_parallel_workers_per_gather = 0;
SET work_mem = '64kB';
SELECT min(method) AS method FROM compression_methods \gset

-- The lines of a plan that concern compression, without what varies.
CREATE FUNCTION compression_lines(options text, query text) RETURNS SETOF text
	LANGUAGE plpgsql AS
$$
DECLARE
	output text;
BEGIN
	FOR output IN EXECUTE format('EXPLAIN (ANALYZE, %s) %s', options, query) LOOP
		RETURN QUERY SELECT regexp_replace(
			regexp_replace(trim(line), 'lz4=|zstd=', 'method='),
			'\m[0-9.]+\M', 'N', 'g')
		FROM string_to_table(output, E'\n') line
		WHERE line ~ 'Temp.(Comp|Decomp|Raw|Stored|Frames)|none|lz4|zstd';
	END LOOP;
END
$$;

CREATE FUNCTION explain_json(query text) RETURNS jsonb LANGUAGE plpgsql AS
$$
DECLARE
	output jsonb;
BEGIN
	EXECUTE 'EXPLAIN (ANALYZE, VERBOSE, FORMAT JSON) ' || query INTO output;
	RETURN output->0->'Plan';
END
$$;

\set query 'SELECT * FROM items ORDER BY k'
\set formats 'unnest(ARRAY[''text'', ''json'', ''xml'', ''yaml'']) format'

-- Nothing is shown without compression, without a spill, or without BUFFERS.
SET track_io_timing = on;
SET temp_file_compression = none;
SELECT compression_lines('FORMAT ' || format, :'query') FROM :formats;
SET temp_file_compression = :method;
SELECT compression_lines('FORMAT ' || format, 'TABLE items') FROM :formats;
SELECT compression_lines('BUFFERS OFF', :'query');

SELECT compression_lines('FORMAT ' || format, :'query') FROM :formats;
SET track_io_timing = off;
SELECT compression_lines('FORMAT text', :'query');

-- The sizes agree with the blocks written, with and without compression.
\set query 'WITH i AS MATERIALIZED (TABLE items) TABLE i'
SET temp_file_compression = none;
SELECT explain_json(:'query')->'Temp Written Blocks' AS raw_blocks \gset
SET temp_file_compression = :method;
SELECT abs((p->'Temp Raw Bytes')::float8 / size / :raw_blocks - 1) < 0.05 AS raw,
	abs((p->'Temp Stored Bytes')::float8 / size /
		(p->'Temp Written Blocks')::int8 - 1) < 0.1 AS stored,
	(p->'Temp Stored Bytes')::int8 < (p->'Temp Raw Bytes')::int8 / 2 AS shrank,
	(p->'Temp Frames'->:'method')::int8 > 0 AS method
FROM explain_json(:'query') p, CAST(current_setting('block_size') AS int) size;

-- A node shows the sum over the workers.
SET max_parallel_workers_per_gather = 2;
SET parallel_leader_participation = off;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SELECT p->>'Node Type' AS node, (p->'Temp Raw Bytes')::int8 > 0 AS compressed,
	(p->'Workers Launched')::int = 0 OR (p->'Temp Raw Bytes')::int8 =
		(SELECT sum(w::int8)
		 FROM jsonb_path_query(p, '$.Plans.Workers."Temp Raw Bytes"') w) AS summed
FROM explain_json('SELECT * FROM items ORDER BY k') p;
