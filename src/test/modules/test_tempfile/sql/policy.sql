-- The simulated query writes 156 MB/s raw, 56 MB/s with lz4 and 22 with zstd.
CREATE FUNCTION verdict(method text, share float8, slowdown float8) RETURNS text
  RETURN CASE WHEN share > 0.9 AND slowdown < 1.05 THEN method
    ELSE format('%s for %s of frames, slowdown %s', method, share, slowdown) END;
\pset format unaligned
\pset tuples_only on

-- In the cache, compression does not pay.  One long stall changes nothing.
SELECT simulation_reset();
SELECT verdict(method, share, slowdown) FROM simulate(1000, 1e6);
SELECT verdict(method, share, slowdown) FROM simulate(100, 1e6, hiccup_ms => 500);

-- Follow the load down, and up again.
SELECT verdict(method, share, slowdown) FROM simulate(4000, 10);
SELECT verdict(method, share, slowdown) FROM simulate(8000, 1e6);
SELECT verdict(method, share, slowdown) FROM simulate(4000, 10);

-- Here compression ends the stalls, which must not make us keep giving it up.
SELECT simulation_reset();
SELECT verdict(method, share, slowdown) FROM simulate(20000, 100);
SELECT simulation_reset();
SELECT method, slowdown < 1.05 FROM simulate(20000, 30);

-- Even after that, we are back to normal 12GB after the pressure is gone.
SELECT FROM simulate(12000, 1e6);
SELECT verdict(method, share, slowdown) FROM simulate(1000, 1e6);

-- Writes that are slow without ever stalling count as slow.
SELECT simulation_reset();
SELECT verdict(method, share, slowdown) FROM simulate(1000, 1e6, write_cost => 30);

-- At this price the codecs are level, and noise must not keep swapping them.
SELECT simulation_reset();
SELECT changes < 20, slowdown < 1.05 FROM simulate(100, 1e6, write_cost => 10);

-- Long stalls count even if they are far apart.
SELECT simulation_reset();
SELECT mode() WITHIN GROUP (ORDER BY method)
  FROM generate_series(1, 20) i, simulate(200, 1e6, hiccup_ms => 2000 + i);

-- A spill that is outgrowing the cache is compressed before anything waits.
SELECT simulation_reset();
SELECT method, share > 0.9 FROM simulate(100, 1e6, least_price => 8);

-- Make do with the libraries that there are.
SELECT simulation_reset(lz4 => false);
SELECT verdict(method, share, slowdown) FROM simulate(1000, 1e6);
SELECT verdict(method, share, slowdown) FROM simulate(4000, 10);
SELECT simulation_reset(zstd => false);
SELECT verdict(method, share, slowdown) FROM simulate(4000, 10);
SELECT simulation_reset(lz4 => false, zstd => false);
SELECT verdict(method, share, slowdown) FROM simulate(1000, 10);

-- When room is short, every frame gets the best codec that there is.
SELECT method, share FROM simulate(100, 1e6, level => 2);
SELECT simulation_reset(zstd => false);
SELECT method, share FROM simulate(100, 1e6, level => 2);
SELECT simulation_reset();
SELECT method, share FROM simulate(100, 1e6, level => 2);

-- When it is less short, they get at least the fast one.
SELECT simulation_reset();
SELECT method, share > 0.9 FROM simulate(100, 1e6, level => 1);
