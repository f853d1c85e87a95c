# Copyright (c) 2026, PostgreSQL Global Development Group

backend_sources += files(
  'auto.c',
  'codec.c',
  'encoder.c',
  'frame.c',
  'marks.c',
  'memory.c',
  'planes.c',
  'planes_pack.c',
  'planes_recipe.c',
  'policy.c',
  'sizes.c',
  'spill.c',
  'stream.c',
  'usage.c',
)
