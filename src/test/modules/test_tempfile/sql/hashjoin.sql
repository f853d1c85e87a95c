SELECT NOT EXISTS (TABLE compression_methods) AS skip_test \gset
\if :skip_test
\quit
\endif

SET work_mem = '64kB';
SET hash_mem_multiplier = 2;
SET max_parallel_workers_per_gather = 0;
SET enable_mergejoin = off;
SET enable_nestloop = off;

SELECT check_query('Hash Join', $$
  SELECT a.t, b.t AS u FROM items a JOIN items b ON a.id = b.k
$$);

-- unmatched rows on both sides
SELECT check_query('Hash Join', $$
  SELECT a.t, b.t AS u FROM items a FULL JOIN items b ON a.id = b.k + 5000
$$);

-- An underestimate makes the number of batches grow, and rows be spilled again.
SELECT check_query('Hash Join', $$
  SELECT a.t, b.t AS u FROM items a JOIN items b ON a.id = b.k
  WHERE b.id + 0 = b.id
$$);

-- rows longer than a frame
SELECT check_query('Hash Join', $$
  SELECT hashtext(a.t || b.t)
  FROM (SELECT id, sometimes_long(id, t) AS t FROM items OFFSET 0) a
    JOIN (SELECT k, sometimes_long(id, t) AS t FROM items OFFSET 0) b
    ON a.id = b.k
$$);

-- rescans
SELECT check_query('Hash Join', $$
  SELECT (SELECT max(a.t || b.t) FROM items a JOIN items b ON a.id = b.k + g)
  FROM generate_series(1, 2) g
$$);

-- With hundreds of files, a frame for each would take four times as much.
BEGIN;
UPDATE pg_class SET reltuples = 1e7 WHERE relname = 'items';
CREATE FUNCTION spill_memory(method text) RETURNS numeric
  SET temp_file_compression = none
BEGIN ATOMIC
  SELECT set_config('temp_file_compression', method, true);
  SELECT (SELECT sum(used_bytes) / current_setting('block_size')::int
          FROM pg_backend_memory_contexts
          WHERE name IN ('HashSpillContext', 'compressed spill') AND s.t <> s.u)
  FROM (SELECT a.t, b.t AS u FROM items a JOIN items b ON a.id = b.k
        OFFSET 1000 LIMIT 1) s;
END;
-- With the smallest blocks, a file's structs are as large as its buffer.
SELECT min(raw) > 200 AS many_files,
       bool_and(spill_memory(method) < raw * factor + 384) AS bounded
FROM spill_memory('none') raw, compression_methods,
     greatest(1.5, 3072.0 / current_setting('block_size')::int) factor;
ROLLBACK;
