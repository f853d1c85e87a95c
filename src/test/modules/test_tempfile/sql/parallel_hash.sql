SELECT NOT EXISTS (TABLE compression_methods) AS skip_test \gset
\if :skip_test
\quit
\endif

SET work_mem = '64kB';
SET hash_mem_multiplier = 16;
SET max_parallel_workers_per_gather = 2;
SET min_parallel_table_scan_size = 0;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET seq_page_cost = 0;
SET enable_mergejoin = off;
SET enable_nestloop = off;

-- How often rows are repartitioned depends on timing.  These compress well
-- enough that it does not matter.
CREATE TABLE wide (id int, k int, t text STORAGE PLAIN);
INSERT INTO wide SELECT id, k, repeat(t, 5) FROM items;
ANALYZE wide;

-- With workers, how often a frame is decoded depends on timing.
CREATE FUNCTION check_parallel(query text) RETURNS text LANGUAGE sql
  RETURN check_query('Parallel Hash Join', query, false, 'Infinity');

SELECT check_parallel($$
  SELECT a.id, hashtext(a.t || b.t) FROM wide a JOIN wide b ON a.id = b.k
$$);

SELECT check_parallel($$
  SELECT a.id, hashtext(a.t || b.t) FROM wide a FULL JOIN wide b ON a.id = b.k + 5000
$$);

-- An underestimate leads to repartitioning.
SELECT check_parallel($$
  SELECT a.id, hashtext(a.t || b.t) FROM wide a JOIN wide b ON a.id = b.k
  WHERE b.id + 0 = b.id
$$);

-- tuples that overflow a chunk
SET work_mem = '128kB';
SELECT check_parallel($$
  SELECT a.id, hashtext(a.t || b.t)
  FROM wide a LEFT JOIN
    (SELECT k, coalesce(sometimes_long(id, t), '') AS t FROM items) b
    ON a.id = b.k
$$);
SET work_mem = '64kB';

-- rescans
SET enable_material = off;
SELECT check_parallel($$
  SELECT * FROM (VALUES (1), (2)) v LEFT JOIN
    (SELECT max(a.t || b.t) FROM wide a JOIN wide b ON a.id = b.k) s ON true
$$);
RESET enable_material;

-- One participant is idle, and writes no files.
SET parallel_leader_participation = off;
SELECT check_parallel($$
  SELECT a.id, hashtext(a.t || b.t) FROM wide a JOIN wide b ON a.id = b.k
$$);
RESET parallel_leader_participation;

-- The workers never turn up.  The leader decodes each chunk once.
SET max_parallel_workers = 0;
SELECT check_query('Parallel Hash Join', $$
  SELECT a.id, hashtext(a.t || b.t) FROM wide a JOIN wide b ON a.id = b.k
$$);
