/* src/test/modules/test_tempfile/test_tempfile--1.0.sql */

-- complain if script is sourced in psql, rather than via CREATE EXTENSION
\echo Use "CREATE EXTENSION test_tempfile" to load this file. \quit

CREATE FUNCTION test_frames(seed int8) RETURNS void
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION test_budget(fail bool)
	RETURNS void AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION test_marks(seed int8)
	RETURNS void AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION budget_in_use()
	RETURNS bool AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_buffile_private(seed int8, size int8, small_frames bool)
	RETURNS int8 AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION test_buffile_shared(seed int8, size int8, frame_size int4)
	RETURNS int8 AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION test_buffile_large(size int8, compressible bool)
	RETURNS int8 AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION test_buffile_errors() RETURNS void
	AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION temp_blocks_written() RETURNS int8
	AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION frames_encoded() RETURNS int8
	AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION frames_decoded() RETURNS int8
	AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION bytes_encoded()
	RETURNS int8 AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION bytes_stored()
	RETURNS int8 AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION watch_memory() RETURNS bool
	AS 'MODULE_PATHNAME' LANGUAGE C PARALLEL SAFE;

CREATE FUNCTION peak_memory() RETURNS int8
	AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION random_bytes(seed int8, length int4)
	RETURNS bytea AS 'MODULE_PATHNAME' LANGUAGE C STRICT IMMUTABLE PARALLEL SAFE;

-- Rows that lz4 brings to about 30%.  k is a permutation of id.
CREATE TABLE items WITH (autovacuum_enabled = off) AS
	SELECT id, id * 7919 % 20000 AS k,
		repeat(left(encode(sha256(int4send(id)), 'hex'), 32), 4) COLLATE "C" AS t
	FROM generate_series(0, 19999) id;
ANALYZE items;

-- A value of up to 200kB, which is many frames, for one id in a hundred.
CREATE FUNCTION sometimes_long(id int, t text) RETURNS text
	LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS
$$ BEGIN RETURN repeat(t, CASE id % 100 WHEN 0 THEN id / 13 ELSE 1 END); END $$;

CREATE VIEW compression_methods AS
	SELECT method FROM pg_settings, unnest(enumvals) method
	WHERE name = 'temp_file_compression' AND method NOT IN ('none', 'auto');

-- Run a command without compression and then with each method.  Insist that
-- it spills, that compression at least halves what it writes, and that the
-- result stays the same.  Returns the first line of the result.
-- No more than max_decodes frames may be decoded for each one encoded.
CREATE FUNCTION check_command(command text, max_decodes float8 DEFAULT 1)
	RETURNS text LANGUAGE plpgsql SET temp_file_compression = none AS
$$
DECLARE
	method text;
	expected text;
	result text;
	raw int8 := temp_blocks_written();
	stored int8;
	encoded int8;
	decoded int8;
BEGIN
	EXECUTE command INTO STRICT expected;
	raw := temp_blocks_written() - raw;
	IF raw = 0 THEN
		RAISE 'nothing was spilled';
	END IF;

	FOR method IN TABLE compression_methods LOOP
		PERFORM set_config('temp_file_compression', method, true);
		stored := temp_blocks_written();
		encoded := frames_encoded();
		decoded := frames_decoded();
		EXECUTE command INTO STRICT result;
		stored := temp_blocks_written() - stored;
		encoded := frames_encoded() - encoded;
		decoded := frames_decoded() - decoded;

		IF result IS DISTINCT FROM expected THEN
			RAISE '%: got "%" instead of "%"', method, result, expected;
		ELSIF stored NOT BETWEEN 1 AND raw / 2 THEN
			RAISE '%: wrote % blocks, against % without', method, stored, raw;
		ELSIF decoded > max_decodes * encoded THEN
			RAISE '%: decoded % frames, encoded %', method, decoded, encoded;
		END IF;
	END LOOP;

	RETURN split_part(expected, E'\n', 1);
END
$$;

-- Run a query, insisting that a plan node of the given type spills.  Returns
-- the number of rows, a checksum of them, and what the executor decided.
CREATE FUNCTION summarize_query(node text, query text, ordered bool)
	RETURNS text LANGUAGE plpgsql AS
$$
DECLARE
	plan jsonb;
	summary text;
BEGIN
	EXECUTE 'EXPLAIN (ANALYZE, BUFFERS, TIMING OFF, FORMAT JSON) '
		'CREATE TEMP TABLE query_result AS ' || query INTO plan;

	PERFORM FROM jsonb_path_query(plan,
		'strict $.** ? (@."Temp Written Blocks" > 0)') n
	WHERE node = concat_ws(' ',
		CASE WHEN (n->'Parallel Aware')::bool THEN 'Parallel' END,
		n->>'Strategy', n->>'Node Type')
	AND (n->'Temp Written Blocks')::int8 > (SELECT coalesce(sum(child::int8), 0)
		FROM jsonb_path_query(n, '$.Plans[*]."Temp Written Blocks"') child);
	IF NOT FOUND THEN
		RAISE 'no % node spilled: %', node, jsonb_pretty(plan);
	END IF;

	SELECT format(E'%s rows\n%s\n', count(*),
		sum(hashtext(concat(CASE WHEN ordered THEN ctid END, r))))
	INTO summary FROM query_result r;
	DROP TABLE query_result;

	-- With workers, the number of batches depends on timing.
	RETURN summary || jsonb_path_query_array(plan,
		'strict $.** ? (@.type() == "object").keyvalue() ? (@.key like_regex '
		'"Node Type|Batches|Partitions|Sort Method").value ? '
		'(@.type() == "string" || $serial == true)',
		jsonb_build_object('serial',
			NOT plan @? 'strict $.** ? (@."Workers Launched" > 0)'));
END
$$;

CREATE FUNCTION check_query(node text, query text, ordered bool DEFAULT true,
		max_decodes float8 DEFAULT 1)
	RETURNS text LANGUAGE sql
	RETURN check_command(format('SELECT summarize_query(%L, %L, %L)',
		node, query, ordered), max_decodes);

-- Read a cursor to its end, then backward, then jump about in it.  Returns
-- the number of rows fetched and a checksum of them.
CREATE FUNCTION scroll(query text) RETURNS text LANGUAGE plpgsql AS
$$
DECLARE
	c refcursor;
	r record;
	n int := 0;
	checksum int8 := 0;
BEGIN
	OPEN c SCROLL FOR EXECUTE query;
	MOVE FORWARD ALL FROM c;
	LOOP
		FETCH PRIOR FROM c INTO r;
		EXIT WHEN NOT FOUND;
		n := n + 1;
		checksum := hashtextextended(r::text, checksum);
	END LOOP;
	FOR i IN 1..100 LOOP
		FETCH RELATIVE CASE i % 2 WHEN 1 THEN 150 ELSE -50 END FROM c INTO r;
		n := n + FOUND::int;
		checksum := hashtextextended(r::text, checksum);
	END LOOP;
	CLOSE c;
	RETURN format(E'%s rows\n%s', n, checksum);
END
$$;

CREATE FUNCTION test_read_pointers(npointers int4,
		OUT decodes float8, OUT grown int8, OUT shrunk int8)
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION test_tuplestore(seed int8, npointers int4, backward bool,
		small_frames bool)
	RETURNS int8 AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION test_late_reader(nchunks int4) RETURNS int8
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION test_shared_tuplestore(seed int8, ntuples int4,
		length int4 DEFAULT 0)
	RETURNS void AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION temp_bytes_in_use() RETURNS int8
	AS 'MODULE_PATHNAME' LANGUAGE C;

-- The temporary files and filesets in all tablespaces.
CREATE VIEW temp_files AS
	SELECT name FROM pg_ls_dir('base/pgsql_tmp', true, false) name
	UNION ALL
	SELECT name FROM pg_ls_dir('pg_tblspc') tablespace,
		pg_ls_dir('pg_tblspc/' || tablespace) version,
		pg_ls_dir(format('pg_tblspc/%s/%s/pgsql_tmp', tablespace, version),
			true, false) name;

-- Run a command, and return "right rows", "wrong rows", or the error that it
-- raised.  Insist that it leaves nothing behind in any case.
CREATE FUNCTION attempt(command text, expected text) RETURNS text
	LANGUAGE plpgsql AS
$$
DECLARE
	result text;
	outcome text;
BEGIN
	BEGIN
		EXECUTE command INTO STRICT result;
		outcome := CASE result WHEN expected THEN 'right rows' ELSE 'wrong rows' END;
	EXCEPTION WHEN OTHERS THEN
		outcome := SQLSTATE || ' ' || SQLERRM;
	END;

	IF EXISTS (TABLE temp_files) THEN
		RAISE 'files are left after: %', outcome;
	ELSIF temp_bytes_in_use() <> 0 THEN
		RAISE 'space is still accounted for after: %', outcome;
	ELSIF budget_in_use() THEN
		RAISE 'the budget is still in use after: %', outcome;
	END IF;

	RETURN outcome;
END
$$;

CREATE FUNCTION fault_attach(kind text, target int8, seed int8 DEFAULT 0,
		segment_ends bool DEFAULT false)
	RETURNS void AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION fault_detach() RETURNS int8
	AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION trace_attach() RETURNS void
	AS 'MODULE_PATHNAME' LANGUAGE C;

-- Attempt a command several times, with a fault at a different one of its
-- transfers each time.  The kinds of fault take turns.  If "cases" is null,
-- each transfer is hit once.  The number of transfers can vary from one attempt
-- to the next, so "struck" tells whether the chosen one came.
CREATE FUNCTION attempt_with_faults(command text, expected text, kinds text[],
		cases int, seed int8 DEFAULT 0, segment_ends bool DEFAULT false)
	RETURNS TABLE (kind text, struck bool, outcome text) LANGUAGE plpgsql AS
$$
DECLARE
	transfers int8;
	target int8;
	strikes bool[];
	outcomes text[];
BEGIN
	PERFORM fault_attach('none', 0, 0, segment_ends);
	outcome := attempt(command, expected);
	transfers := fault_detach();
	IF outcome <> 'right rows' THEN
		RAISE 'without a fault: %', outcome;
	ELSIF transfers = 0 THEN
		RAISE 'the command did not spill';
	END IF;

	cases := coalesce(cases, transfers);

	FOR i IN 0 .. cases - 1 LOOP
		-- Start with the first, and then choose one from each stretch.
		target := CASE i WHEN 0 THEN 1 ELSE 1 + (i * transfers +
			abs(hashint4extended(i, seed) % transfers)) / cases END;
		PERFORM fault_attach(kinds[1 + i % cardinality(kinds)], target,
			hashint4extended(i, seed), segment_ends);
		outcomes[i] := attempt(command, expected);
		strikes[i] := fault_detach() >= target;
	END LOOP;

	-- Returning rows sooner could have made a temporary file of our own.
	RETURN QUERY SELECT kinds[1 + i % cardinality(kinds)], strikes[i], outcomes[i]
		FROM generate_subscripts(outcomes, 1) i;
END
$$;

CREATE FUNCTION test_tapes(seed int8, small_frames bool, preallocate bool)
	RETURNS void AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION test_merge_memory(ntapes int4, buffer_size int4)
	RETURNS int8 AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION test_tape_size(size int4, small_frames bool, frozen bool)
	RETURNS void AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION test_worker_tapes(seed int8, empty bool DEFAULT false)
	RETURNS void AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION test_alternating_tapes(preallocate bool)
	RETURNS int8 AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION test_planes(seed int8) RETURNS void
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION test_encoder(seed int8) RETURNS void
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION simulation_reset(lz4 bool DEFAULT true, zstd bool DEFAULT true)
	RETURNS void AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION simulate(megabytes int4, mb_per_second float8,
		write_cost float8 DEFAULT 0.4, hiccup_ms float8 DEFAULT 0,
		least_price float8 DEFAULT 0, level int4 DEFAULT 0,
		OUT method text, OUT share float8, OUT slowdown float8, OUT changes int4)
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION disk_charges() RETURNS text
	AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION take_back_at_random(seed int8) RETURNS int8
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION without_interrupts(query text) RETURNS text
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION bytes_taken_back() RETURNS int8
	AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION probe_memory(root text) RETURNS int8
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION probe_disk(directory text) RETURNS float8
	AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
