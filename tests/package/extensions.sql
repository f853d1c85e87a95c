-- What Debian's binaries of other extensions report. The output is the same on every run.
SET work_mem = '256kB';
SET maintenance_work_mem = '4MB';
SET max_parallel_workers_per_gather = 0;
SET max_parallel_maintenance_workers = 0;
SET pg_qualstats.sample_rate = 1;
SELECT FROM pg_stat_statements_reset(), pg_stat_kcache_reset(), pg_qualstats_reset();

SET auto_explain.log_level = notice;
SET auto_explain.log_analyze = on;
SET auto_explain.log_timing = off;
SET auto_explain.log_min_duration = 0;
SELECT count(*) AS observed FROM (SELECT note FROM sales WHERE amount < 90 ORDER BY note || '') s;
RESET auto_explain.log_min_duration;

SELECT 'pg_stat_statements', calls, rows, shared_blks_hit + shared_blks_read > 0, wal_records,
       'Disk: ' || temp_blks_written * 8
FROM pg_stat_statements WHERE query LIKE '%AS observed%';
SELECT 'pg_stat_kcache', exec_user_time + exec_system_time BETWEEN 0.001 AND 600
FROM pg_stat_kcache() JOIN pg_stat_statements USING (queryid) WHERE query LIKE '%AS observed%';
SELECT 'pg_qualstats', occurences, execution_count, nbfiltered, constvalue
FROM pg_qualstats() WHERE lrelid = 'sales'::regclass;

-- Both index builds sort on disk. With every list probed, the search is exact.
SET enable_seqscan = off;
SET ivfflat.probes = 4;
REINDEX TABLE places;
SELECT 'pgvector', array_agg(id)
FROM (SELECT id FROM places ORDER BY embedding <-> '[500.1,20.3,7.4]' LIMIT 5) s;
SELECT 'postgis', count(*), sum(id), ST_AsText(ST_Extent(spot))
FROM places WHERE ST_DWithin(spot, ST_Point(500, 50), 20);
