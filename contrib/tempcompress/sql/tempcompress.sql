SELECT enumvals = '{none}' OR enumvals = '{none,auto}' AS skip_test
FROM pg_settings WHERE name = 'temp_file_compression' \gset
\if :skip_test
\quit
\endif

CREATE EXTENSION tempcompress;
SET temp_file_compression = none;
SET max_parallel_workers_per_gather = 0;
SET enable_mergejoin = off;
SET work_mem = '1MB';
SELECT method AS any_method FROM tempcompress_estimate('SELECT 1') LIMIT 1 \gset

-- The second half compresses much better, and lies beyond the first sample.
CREATE TABLE items WITH (autovacuum_enabled = off) AS
	SELECT id, encode(sha256(int4send(CASE WHEN id < 120000 THEN id ELSE id / 999 END)),
		'hex') AS t
	FROM generate_series(1, 240000) id;
ANALYZE items;

-- Make a command spill, and return the sizes before and after compression.
CREATE FUNCTION spill(method text, command text, OUT raw int8, OUT stored int8)
	LANGUAGE plpgsql SET temp_file_compression = none SET work_mem = '1MB' AS
$$
BEGIN
	SELECT sum(raw_bytes), sum(stored_bytes) INTO raw, stored
	FROM tempcompress_stats();
	PERFORM set_config('temp_file_compression', method, true);
	EXECUTE command;
	SELECT sum(raw_bytes) - raw, sum(stored_bytes) - stored INTO raw, stored
	FROM tempcompress_stats();
END
$$;

-- Estimates are close to real spills.  The last part of a real file stays in
-- memory, which makes more difference with larger blocks.
SELECT DISTINCT name,
	abs(ratio * raw / stored - 1) < 0.1 AS ratio_ok,
	abs(raw_bytes::float8 * sides / raw - 1) <
		0.2 * greatest(1, current_setting('block_size')::int / 8192) AS size_ok,
	ratio < 0.6 AND least(compress_speed, decompress_speed) > 0 AS shrinks,
	abs(break_even_speed * (1 / compress_speed + 1 / decompress_speed) -
		2 * (1 - ratio)) < 1e-6 AS break_even_ok
FROM (VALUES
	('tuplestore', 'TABLE items', 0, 1,
	 'WITH i AS MATERIALIZED (TABLE items) SELECT max(id), (SELECT min(id) FROM i) FROM i'),
	('sort', 'SELECT * FROM items ORDER BY id DESC', 0, 1,
	 'SET LOCAL work_mem = ''8MB'';'
	 'SELECT max(t), max(id) FROM (SELECT * FROM items ORDER BY id DESC) s'),
	('hash join', 'TABLE items', 16, 2,
	 'SELECT max(a.t), max(b.t) FROM items a JOIN items b USING (id)'),
	('narrow hash join', 'SELECT id FROM items', 32, 2,
	 'SET LOCAL work_mem = ''256kB'';'
	 'SELECT count(*) FROM items a JOIN items b USING (id)')
	) v (name, query, batches, sides, command),
	tempcompress_estimate(query, batches) e, spill(e.method, command)
ORDER BY name;

-- Compression never pays on data that does not shrink, or on none.
SELECT DISTINCT ratio > 0.99 AS incompressible, break_even_speed
FROM tempcompress_estimate($$SELECT string_agg(sha256(int4send(g)), '')
	FROM generate_series(1, 10000) g$$);
SELECT DISTINCT raw_bytes, ratio, break_even_speed
FROM tempcompress_estimate('TABLE items LIMIT 0');

-- With a limit, the query stops before it comes to its error.
SELECT DISTINCT a.raw_bytes = b.raw_bytes AND a.ratio = b.ratio AS same_as_limit
FROM tempcompress_estimate('SELECT t, 1 / (id - 5001) FROM items', 4, max_rows => 5000) a
	JOIN tempcompress_estimate('SELECT t, 1 / (id - 5001) FROM items LIMIT 5000', 4) b
	USING (method);
SELECT DISTINCT raw_bytes = (SELECT max(raw_bytes) FROM tempcompress_estimate('TABLE items LIMIT 9'))
	AS limit_alone
FROM tempcompress_estimate('TABLE items', max_rows => 9);

-- The query can change nothing, and has the caller's privileges.
CREATE FUNCTION empty_items() RETURNS void LANGUAGE sql AS 'DELETE FROM items';
\set VERBOSITY terse
SELECT tempcompress_estimate('DELETE FROM items RETURNING *');
SELECT tempcompress_estimate('SELECT 1; SELECT 2');
SELECT tempcompress_estimate('SELECT 1 INTO copied');
SELECT tempcompress_estimate('');
SELECT tempcompress_estimate('WITH d AS (DELETE FROM items) SELECT 1');
SELECT tempcompress_estimate('SELECT empty_items()');
SELECT tempcompress_estimate($$SELECT set_config('transaction_read_only', 'off', true)$$);
CREATE ROLE regress_tempcompress;
GRANT SET ON PARAMETER temp_file_compression TO regress_tempcompress;
SET ROLE regress_tempcompress;
SELECT tempcompress_estimate('TABLE items');
SELECT tempcompress_trial('TABLE items');
SELECT count(*) > 0 AS allowed FROM tempcompress_estimate('SELECT 1');
RESET ROLE;
REVOKE SET ON PARAMETER temp_file_compression FROM regress_tempcompress;

-- A right guess at a secret compresses better than a wrong one, be the secret
-- behind a function or in a dropped column.
CREATE TABLE vault AS SELECT encode(sha256('x'), 'hex') AS token;
CREATE FUNCTION attempts(guess text) RETURNS int8 LANGUAGE sql SECURITY DEFINER AS $$
	WITH w AS MATERIALIZED (SELECT token || guess AS line FROM vault, generate_series(1, 20000))
	SELECT count(line) FROM w $$;
CREATE TABLE shown AS SELECT 1 AS id, token FROM vault;
ALTER TABLE shown DROP token;
GRANT SELECT ON shown TO regress_tempcompress;
\set guess 'SELECT s, encode(sha256(%L), ''hex'') FROM shown s'
SELECT bool_and(r.ratio < w.ratio) AS dropped_column_tells
FROM tempcompress_estimate(format(:'guess', 'x')) r
	JOIN tempcompress_estimate(format(:'guess', 'y')) w USING (method);

-- So there is no way to compress without the privilege.
SET ROLE regress_tempcompress;
SET temp_file_compression = :any_method;
SELECT tempcompress_estimate(format(:'guess', 'x'));
SELECT tempcompress_trial($$SELECT attempts('x')$$);
SELECT sum(raw_bytes) AS counted FROM tempcompress_stats() \gset
SELECT attempts(encode(sha256('x'), 'hex'));
SELECT sum(raw_bytes) - :counted AS compressed FROM tempcompress_stats();
RESET ROLE;
DROP TABLE shown;
DROP ROLE regress_tempcompress;

SELECT tempcompress_estimate('TABLE items', -1);
SELECT tempcompress_estimate('TABLE items', 0, 0);
SELECT tempcompress_estimate('SELECT', 4);
SELECT tempcompress_estimate('SELECT point(1, 2)', 4);

-- A trial shows real spills, and changes neither data nor settings.
CREATE TABLE copied (LIKE items);
\set statement 'INSERT INTO copied SELECT * FROM items WHERE id > 150000 ORDER BY t'
CREATE TEMP TABLE trial AS SELECT * FROM tempcompress_trial(:'statement');
SELECT written_bytes AS plain_bytes FROM trial WHERE setting = 'none' \gset
SELECT array_agg(setting ORDER BY setting) = (SELECT array_agg(v ORDER BY v)
		FROM pg_settings, unnest(enumvals) v WHERE name = 'temp_file_compression') AS all_values,
	:plain_bytes > 90000 * 70 AS spilled,
	bool_and(written_bytes < :plain_bytes / 4) FILTER (WHERE setting IN ('lz4', 'zstd')) AS shrank,
	bool_and(cpu_time > 0 AND elapsed_time > 0 AND error IS NULL) AS completed
FROM trial;
SELECT count(*), current_setting('temp_file_compression') FROM copied;
SELECT tempcompress_trial('COMMIT');

-- A read after each row makes many short writes, which are not whole blocks.
\set statement 'WITH c AS (SELECT generate_series(1, 100000) id) SELECT (SELECT a.id FROM c LIMIT 1) FROM c a'
SELECT written_bytes BETWEEN 100000 * 10 AND 100000 * 50 AS exact
FROM tempcompress_trial(:'statement') WHERE setting = 'none';

-- It goes on after running out of room.  Then "auto" takes space back, unless
-- the storage was so slow that it compressed from the start.
\set statement 'SELECT * FROM items WHERE id < 70000 ORDER BY -id'
SET temp_file_limit = '4MB';
SELECT sum(taken_back_bytes) AS counted FROM tempcompress_stats() \gset
TRUNCATE trial;
INSERT INTO trial SELECT * FROM tempcompress_trial(:'statement');
SELECT error FROM trial WHERE setting = 'none';
SELECT error, written_bytes <= 4096 * 1024 OR taken_back_bytes > 0 AS fitted
FROM trial WHERE setting = 'auto';
SELECT sum(taken_back_bytes) - :counted = (SELECT sum(taken_back_bytes) FROM trial) AS counted
FROM tempcompress_stats();
RESET temp_file_limit;

-- It runs no parallel plan that was cached, and leaves no serial one behind.
CREATE FUNCTION own_pid() RETURNS int4 LANGUAGE plpgsql PARALLEL SAFE AS
	'BEGIN RETURN pg_backend_pid(); END';
SELECT own_pid() AS leader \gset
SET max_parallel_workers_per_gather = 2;
SET debug_parallel_query = on;
PREPARE in_leader AS SELECT 1 / (own_pid() = :leader)::int4;
EXPLAIN (COSTS OFF) EXECUTE in_leader;
SELECT count(*) > 0 AS tried FROM tempcompress_trial('EXECUTE in_leader');
EXPLAIN (COSTS OFF) EXECUTE in_leader;
RESET debug_parallel_query;
SET max_parallel_workers_per_gather = 0;

-- The caller's transaction carries on as it was, after an error too.
DO $$
BEGIN
	PERFORM tempcompress_estimate('SELECT set_config(''work_mem'', ''2MB'', false)');
	BEGIN
		PERFORM tempcompress_estimate('SELECT 1 / (id - 1000) FROM items');
	EXCEPTION WHEN division_by_zero THEN
		RAISE NOTICE 'work_mem is %', current_setting('work_mem');
	END;
	DELETE FROM items WHERE id > 100000;
END
$$;

-- Neither estimates nor uncompressed files are counted.
SELECT * FROM spill('none', $$SELECT tempcompress_estimate('TABLE items ORDER BY id')$$);

-- Time is counted on request, and so is the work of parallel workers.
SELECT max(compress_time + decompress_time) FROM tempcompress_stats();
CREATE TEMP TABLE earlier AS SELECT * FROM tempcompress_stats();
SET track_io_timing = on;
SET max_parallel_workers_per_gather = 2;
SET debug_parallel_query = on;
SET temp_file_compression = :any_method;
SELECT count(t) FROM (SELECT * FROM items ORDER BY id) s;
SELECT s.frames_written > e.frames_written AS written,
	s.frames_read - e.frames_read = s.frames_written - e.frames_written AS read,
	s.compress_time > 0 AND s.decompress_time > 0 AS timed
FROM tempcompress_stats() s JOIN earlier e USING (method)
WHERE method = :'any_method';
