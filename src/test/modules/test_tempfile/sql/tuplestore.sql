SELECT NOT EXISTS (TABLE compression_methods) AS skip_test \gset
\if :skip_test
\quit
\endif

SET work_mem = '64kB';
SET max_parallel_workers_per_gather = 0;

-- set-returning function
SELECT check_query('Function Scan', $$
  SELECT * FROM unnest((SELECT array_agg(t) FROM items))
$$);

-- CTE with two readers
SELECT check_query('CTE Scan', $$
  WITH c AS MATERIALIZED (TABLE items)
  SELECT t FROM c UNION ALL SELECT t FROM c
$$);

SELECT check_query('Recursive Union', $$
  WITH RECURSIVE r(depth, t) AS (
    SELECT 0, t FROM items UNION ALL SELECT depth + 1, t FROM r WHERE depth < 2)
  TABLE r
$$);

-- Seven read pointers take turns, and each decodes a frame about once.
SELECT check_query('WindowAgg', $$
  SELECT t, lag(t, 3000) OVER w, lead(t, 5000) OVER w, lead(t, 9000) OVER w AS l
  FROM items WINDOW w AS ()
$$, max_decodes => 9);

-- rows longer than a frame
SELECT check_query('WindowAgg', $$
  SELECT hashtext(t) AS h, hashtext(lead(t, 500) OVER ())
  FROM (SELECT sometimes_long(id, t) AS t FROM items OFFSET 0) s
$$, max_decodes => CASE current_setting('block_size') WHEN '8192' THEN 4 ELSE 5 END);

-- Materialize, rescanned
SET enable_hashjoin = off;
SET enable_mergejoin = off;
SELECT check_query('Materialize', $$
  SELECT v FROM (VALUES ('0'), ('1'), ('2')) v(v) WHERE v <> ALL (SELECT t FROM items)
$$, max_decodes => 3);
RESET enable_mergejoin;

-- Materialize, with mark and restore.  Each group of 1000 is read five times.
SET enable_nestloop = off;
SET enable_sort = off;
CREATE INDEX items_group ON items ((id / 1000));
SELECT check_query('Materialize', $$
  SELECT a.id, b.t
  FROM (SELECT * FROM items WHERE id % 200 = 0 ORDER BY id / 1000 OFFSET 0) a
    LEFT JOIN (SELECT id / 1000 AS g, t FROM items ORDER BY 1 OFFSET 0) b
    ON a.id / 1000 = b.g
$$, max_decodes => 6);
DROP INDEX items_group;
RESET enable_hashjoin;
RESET enable_nestloop;
RESET enable_sort;

-- scrollable cursors
SELECT check_command($$
  SELECT scroll('SELECT t, row_number() OVER (ROWS CURRENT ROW) FROM items')
$$, max_decodes => 3);
SELECT check_command($$
  SELECT scroll('SELECT sometimes_long(id, t), generate_series(1, 1) FROM items')
$$, max_decodes => 5);

-- transition tables
CREATE TABLE changed AS TABLE items;
CREATE FUNCTION note_changes() RETURNS trigger LANGUAGE plpgsql AS
$$
BEGIN
  PERFORM set_config('test.changes', format(E'%s rows\n%s', count(*), sum(hashtext(t))), true)
  FROM (TABLE old_rows UNION ALL TABLE new_rows) r;
  RETURN NULL;
END
$$;
CREATE TRIGGER note_changes AFTER UPDATE ON changed
  REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows
  EXECUTE FUNCTION note_changes();
CREATE FUNCTION change_all() RETURNS text LANGUAGE sql AS
$$ UPDATE changed SET k = k + 1; SELECT current_setting('test.changes') $$;
SELECT check_command('SELECT change_all()');
