SELECT NOT EXISTS (TABLE compression_methods) AS skip_test \gset
\if :skip_test
\quit
\endif

SET work_mem = '64kB';
SET max_parallel_workers_per_gather = 0;

-- several merge passes, then one
SELECT check_query('Sort', 'SELECT * FROM items ORDER BY k');
SET work_mem = '2MB';
SELECT check_query('Sort', 'SELECT * FROM items ORDER BY t DESC');
SET work_mem = '64kB';

-- rows longer than a frame
SELECT check_query('Sort', $$
  SELECT hashtext(t) FROM
    (SELECT sometimes_long(id, t) AS t, id FROM items ORDER BY 1, 2 OFFSET 0) s
$$);

SELECT check_query('Incremental Sort', $$
  SELECT * FROM (SELECT id / 5000 AS g, k, t FROM items ORDER BY 1 OFFSET 0) s
  ORDER BY g, k
$$);

-- ordered, DISTINCT and ordered-set aggregates
SET enable_presorted_aggregate = off;
SELECT check_query('Plain Aggregate', $$
  SELECT hashtext(string_agg(t, '' ORDER BY k)), count(DISTINCT t),
    percentile_disc(0.9) WITHIN GROUP (ORDER BY t)
  FROM items
$$);

-- Random access.  One merge pass keeps the counts of frames easy to judge.
SET work_mem = '2MB';
SELECT check_command($$
  SELECT scroll('SELECT * FROM items ORDER BY k')
$$, max_decodes => 2);
SELECT check_command($$
  SELECT scroll('SELECT sometimes_long(id, t), id FROM items ORDER BY 1')
$$, max_decodes => 5);

-- Mark and restore.  A merge join prefers to materialize a sort that spills.
SET enable_hashjoin = off;
SET enable_nestloop = off;
SET enable_material = off;
SELECT check_query('Sort', $$
  SELECT a.id, hashtext(b.t) FROM items a JOIN items b ON a.id / 10 = b.k / 10
$$, max_decodes => 1.1);
RESET enable_hashjoin;
RESET enable_nestloop;
RESET enable_material;
