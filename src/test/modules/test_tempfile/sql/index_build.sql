SELECT NOT EXISTS (TABLE compression_methods) AS skip_test \gset
\if :skip_test
\quit
\endif

SET work_mem = '64kB';
SET maintenance_work_mem = '1MB';
SET min_parallel_table_scan_size = 0;
SET max_parallel_workers_per_gather = 0;
SET enable_seqscan = off;
CREATE EXTENSION amcheck;

-- An explicit parallel_workers overrides the minimum memory for each worker.
CREATE TABLE indexed WITH (parallel_workers = 2, fillfactor = 10, autovacuum_enabled = off) AS
  SELECT id, k, t, point(k % 100, k / 100) AS p, ARRAY[k, k + 20000] AS a FROM items;
ANALYZE indexed;

-- Build an index, verify it if amcheck can, and see what it finds.
CREATE FUNCTION build_index(definition text, condition text, amcheck text DEFAULT NULL)
  RETURNS text LANGUAGE plpgsql AS
$$
DECLARE
  query text := $q$SELECT format(E'%s rows\n%s', count(*), sum(id))
    FROM indexed WHERE $q$ || condition;
  result text;
BEGIN
  EXECUTE 'CREATE INDEX built ON indexed USING ' || definition;
  IF amcheck IS NOT NULL THEN
    EXECUTE 'SELECT ' || amcheck;
  END IF;
  EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO result;
  IF result !~ '"Index Name": "built"' THEN
    RAISE 'the index is not used: %', result;
  END IF;
  EXECUTE query INTO result;
  DROP INDEX built;
  RETURN result;
END
$$;

CREATE FUNCTION check_index(definition text, condition text, amcheck text DEFAULT NULL)
  RETURNS text LANGUAGE sql
  RETURN check_command(format('SELECT build_index(%L, %L, %L)',
    definition, condition, amcheck), 'Infinity');

SET max_parallel_maintenance_workers = 0;
SELECT check_index('btree (t)', $$t < '8'$$, $$bt_index_parent_check('built', true)$$);
SET maintenance_work_mem = '64kB';
SELECT check_index('gist (p) INCLUDE (t)', $$p <@ '(0,0),(50,100)'::box$$);

-- A hash index is sorted only if it is expected to outgrow memory.
SELECT check_index('hash ((k / 100))', 'k / 100 = ANY (ARRAY[0, 77, 199])');

SET maintenance_work_mem = '1MB';
SET max_parallel_maintenance_workers = 2;
SELECT check_index('btree (t)', $$t < '8'$$, $$bt_index_parent_check('built', true)$$);
SELECT check_index('gin (a)', $$a && ARRAY[1, 9999, 39999]$$, $$gin_index_check('built')$$);
SELECT check_index('brin (t, id) WITH (pages_per_range = 1)', 'id BETWEEN 777 AND 15000');

CREATE FUNCTION cluster_items() RETURNS text LANGUAGE plpgsql
  SET enable_seqscan = on SET enable_indexscan = off
  SET max_parallel_maintenance_workers = 0 AS
$$
DECLARE
  result text;
BEGIN
  CREATE TABLE clustered (LIKE items);
  CREATE INDEX clustered_t ON clustered (t);
  INSERT INTO clustered TABLE items;
  CLUSTER clustered USING clustered_t;
  PERFORM bt_index_parent_check('clustered_t', true);
  SELECT format(E'%s rows\n%s', count(*), sum(hashtext(concat(ctid, c))))
  INTO result FROM clustered c;
  DROP TABLE clustered;
  RETURN result;
END
$$;
SELECT check_command('SELECT cluster_items()');
