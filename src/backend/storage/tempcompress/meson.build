# Copyright (c) 2026, PostgreSQL Global Development Group

backend_link_with += static_library('planes_pack_backend_lib',
  'planes_pack.c',
  dependencies: backend_build_deps,
  kwargs: internal_lib_args,
  c_args: vectorize_cflags + unroll_loops_cflags,
)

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
