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
		FROM string_to_table(split_part(output, 'Planning', 1), E'\n') line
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

\set query 'SELECT * FROM generate_series(1, 100000)'
\set formats 'unnest(ARRAY[''text'', ''json'', ''xml'', ''yaml'']) format'

-- Nothing is shown without compression or without BUFFERS, and in text format
-- nothing without a spill.
SET track_io_timing = on;
SET temp_file_compression = none;
SELECT compression_lines('FORMAT ' || format, :'query') FROM :formats;
SET temp_file_compression = :method;
SELECT compression_lines('FORMAT text', 'TABLE items');
SELECT compression_lines('BUFFERS OFF, FORMAT json', :'query');
SELECT compression_lines('BUFFERS OFF', :'query');

SELECT compression_lines('FORMAT ' || format, :'query') FROM :formats;
SET track_io_timing = off;
SELECT compression_lines('FORMAT text', :'query');

-- The sizes agree with the blocks written, with and without compression.  Up
-- to four blocks may stay in a buffer before compression, and four after it.
\set query 'WITH i AS MATERIALIZED (TABLE items) TABLE i'
SET temp_file_compression = none;
SELECT explain_json(:'query')->'Temp Written Blocks' AS raw_blocks \gset
SET temp_file_compression = :method;
SELECT :raw_blocks - (p->'Temp Raw Bytes')::int8 / size BETWEEN 0 AND
		4 + 4 * (p->'Temp Raw Bytes')::float8 / (p->'Temp Stored Bytes')::int8 AS raw,
	abs((p->'Temp Stored Bytes')::int8 / size -
		(p->'Temp Written Blocks')::int8) <= 4 AS stored,
	(p->'Temp Stored Bytes')::int8 < (p->'Temp Raw Bytes')::int8 / 2 AS shrank,
	(p->'Temp Frames'->:'method')::int8 > 0 AS method
FROM explain_json(:'query') p, CAST(current_setting('block_size') AS int) size;

-- The structured formats have the keys on every node, spilling or not.
SELECT n->>'Node Type' AS node, (n->'Temp Raw Bytes')::int8 > 0 AS compressed,
	n ?& ARRAY['Temp Stored Bytes', 'Temp Frames'] AS other_keys
FROM explain_json(:'query') p,
	jsonb_path_query(p, 'strict $.** ? (exists (@."Node Type"))') n;
SELECT format, count(*) FROM :formats,
	compression_lines('FORMAT ' || format, 'TABLE items LIMIT 1') line
WHERE line ~ 'Temp.Raw.Bytes' GROUP BY 1 ORDER BY 1;

-- A node shows the sum over the workers, and the top one all that was done.
CREATE FUNCTION check_sums(query text, OUT loops int, OUT compressed bool,
	OUT summed bool, OUT gathered bool, OUT complete bool) LANGUAGE plpgsql AS
$$
DECLARE
	before int8 := bytes_encoded();
	plan jsonb := explain_json(query);
	total int8 := bytes_encoded() - before;
	gather jsonb := jsonb_path_query_first(plan,
		'strict $.** ? (@."Node Type" == "Gather")');
BEGIN
	loops := (gather->'Actual Loops')::int;
	compressed := total > 0;
	summed := (gather->'Workers Launched')::int = 0 OR total =
		(SELECT sum(w::int8)
		 FROM jsonb_path_query(gather, '$.Plans.Workers."Temp Raw Bytes"') w);
	gathered := (gather->'Temp Raw Bytes')::int8 = total AND
		(gather->'Plans'->0->'Temp Raw Bytes')::int8 = total;
	complete := (plan->'Temp Raw Bytes')::int8 = total;
END
$$;
SET max_parallel_workers_per_gather = 2;
SET parallel_leader_participation = off;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SET hash_mem_multiplier = 8;
SET enable_material = off;
SET enable_mergejoin = off;
\set join 'SELECT max(a.t || b.t) FROM items a JOIN items b ON a.id = b.k'
SELECT * FROM check_sums(:'join');
SELECT * FROM check_sums(format(
	'SELECT * FROM (VALUES (1), (2)) v LEFT JOIN (%s) s ON true', :'join'));
