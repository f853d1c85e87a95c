# Copyright (c) 2026, PostgreSQL Global Development Group

backend_sources += files(
  'access.c',
  'cache.c',
  'codec.c',
  'device.c',
  'encoder.c',
  'file.c',
  'frame.c',
  'limit.c',
  'planes.c',
  'planes_pack.c',
  'planes_recipe.c',
  'policy.c',
  'probe.c',
  'reader.c',
  'shmem.c',
  'space.c',
  'spill.c',
  'takeback.c',
  'usage.c',
  'writer.c',
)
