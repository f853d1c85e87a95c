-- The rows whose spill files are measured.  A name begins with the path that spills
-- them: join (on the first column, which is unique), sort (by the first) or store.
-- n is a table of the numbers i from 1 to 600,000.

-- name: join: bigint
SELECT i FROM n;

-- name: join: bigint, md5 (d=1)
SELECT i, md5(i::text) FROM n;

-- name: join: bigint, md5 (d=100)
SELECT i, md5((i / 100)::text) FROM n;

-- name: join: bigint, md5 (d=1000)
SELECT i, md5((i / 1000)::text) FROM n;

-- name: join: uuids, timestamp
SELECT md5(i::text)::uuid AS id, md5((random() * 5000)::int::text)::uuid AS owner,
    timestamptz '2026-01-01' + i * interval '3 s' + random() * interval '1 s' AS at
FROM n;

-- name: join: columns with NULLs
SELECT i, CASE WHEN random() < 0.7 THEN (random() * 1000)::int END AS a,
    CASE WHEN random() < 0.5 THEN random() END AS b,
    CASE WHEN random() < 0.9 THEN date '2020-01-01' + (random() * 2000)::int END AS c,
    CASE WHEN random() < 0.2 THEN 'note ' || (random() * 99)::int END AS d
FROM n;

-- name: join: 128 random bytes
SELECT i, sha512(int8send(i)) || sha512(int8send(-i)) FROM n WHERE i <= 200000;

-- name: join: lineitem, 5 columns
SELECT l_orderkey * 8 + l_linenumber AS id, l_partkey, l_quantity, l_extendedprice, l_shipdate
FROM lineitem;

-- name: join: lineitem
SELECT l_orderkey * 8 + l_linenumber AS id, * FROM lineitem WHERE l_orderkey < 200000;

-- name: join: orders
SELECT * FROM orders;

-- name: sort: timestamp, int, float
SELECT timestamptz '2026-01-01' + random() * interval '30 days' AS at,
    (random() * 500)::int AS sensor, random() * 100 AS reading
FROM n;

-- name: sort: numerics
SELECT l_extendedprice, l_discount, l_tax, l_quantity FROM lineitem;

-- name: sort: text of varying length
SELECT l_comment, l_orderkey FROM lineitem;

-- name: store: ints, timestamp
SELECT i, (i % 97)::int AS kind, timestamp '2026-01-01' + i * interval '1 min' AS at FROM n;

-- name: store: partsupp
SELECT * FROM partsupp;

-- name: store: jsonb
SELECT i, jsonb_build_object('user', (random() * 1e5)::int, 'page', '/item/' || (random() * 1e4)::int,
    'mobile', random() < 0.5)
FROM n WHERE i <= 300000;
