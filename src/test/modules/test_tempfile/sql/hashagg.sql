SELECT NOT EXISTS (TABLE compression_methods) AS skip_test \gset
\if :skip_test
\quit
\endif

SET work_mem = '64kB';
SET max_parallel_workers_per_gather = 0;
SET enable_sort = off;

CREATE FUNCTION check_hashagg(query text) RETURNS text LANGUAGE sql
  RETURN check_query('Hashed Aggregate', query, ordered => false);

-- Partitions are spilled again, recursively.
SELECT check_hashagg($$
  SELECT t, count(*), sum(id) FROM items GROUP BY t
$$);

-- rows longer than a frame
SELECT check_hashagg($$
  SELECT k, max(hashtext(t))
  FROM (SELECT k, sometimes_long(id, t) AS t FROM items OFFSET 0) s GROUP BY k
$$);

-- The planner hashes several sets only if it expects them to be small.
SET work_mem = '256kB';
SELECT check_hashagg($$
  SELECT t, k, max(t)
  FROM (SELECT t || '' AS t, k + 0 AS k FROM items OFFSET 0) i
  GROUP BY GROUPING SETS (t, k)
$$);

-- rescans that stop early
SELECT check_hashagg($$
  SELECT (SELECT length(t) FROM items WHERE id > g GROUP BY t OFFSET 5000 LIMIT 1)
  FROM generate_series(1, 3) g
$$);

-- one level of partitions
SET work_mem = '1MB';
SELECT check_hashagg($$
  SELECT t, count(*), sum(id) FROM items GROUP BY t
$$);
