-- The data that the stock server starts with.
CREATE EXTENSION amcheck;
CREATE EXTENSION pg_stat_statements;
CREATE EXTENSION pg_stat_kcache;
CREATE EXTENSION pg_qualstats;
CREATE EXTENSION plperl;
CREATE EXTENSION postgis;
CREATE EXTENSION "uuid-ossp";
CREATE EXTENSION vector;

CREATE TABLE sales AS
SELECT i AS id, i % 1000 AS customer_id, i % 100 AS amount, repeat(md5((i / 50)::text), 4) AS note
FROM generate_series(1, 200000) i;
CREATE INDEX ON sales (note);

CREATE TABLE places AS
SELECT i AS id, ST_Point(i % 1000, i / 1000) AS spot,
       ARRAY[i % 1000, i / 1000, i % 13]::vector(3) AS embedding
FROM generate_series(1, 100000) i;
CREATE INDEX ON places USING gist (spot);
CREATE INDEX ON places USING ivfflat (embedding) WITH (lists = 4);

CREATE FUNCTION answer() RETURNS int LANGUAGE plperl AS 'return 6 * 7';
VACUUM ANALYZE;
