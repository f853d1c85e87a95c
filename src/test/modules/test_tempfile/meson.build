# Copyright (c) 2026, PostgreSQL Global Development Group

test_tempfile_sources = files(
  'test_buffile.c',
  'test_encoder.c',
  'test_faults.c',
  'test_frames.c',
  'test_planes.c',
  'test_policy.c',
  'test_streams.c',
  'test_take_back.c',
  'test_tapes.c',
  'test_tempfile.c',
  'test_tuplestores.c',
  'test_usage.c',
)

if host_system == 'windows'
  test_tempfile_sources += rc_lib_gen.process(win32ver_rc, extra_args: [
    '--NAME', 'test_tempfile',
    '--FILEDESC', 'test_tempfile - test code for temporary file compression',])
endif

test_tempfile = shared_module('test_tempfile',
  test_tempfile_sources,
  kwargs: pg_test_mod_args,
)
test_install_libs += test_tempfile

test_install_data += files(
  'test_tempfile.control',
  'test_tempfile--1.0.sql',
)

tests += {
  'name': 'test_tempfile',
  'sd': meson.current_source_dir(),
  'bd': meson.current_build_dir(),
  'regress': {
    'sql': [
      'frames',
      'setting',
      'hashjoin',
      'parallel_hash',
      'tuplestore',
      'explain',
      'sort',
      'index_build',
      'hashagg',
      'planes',
      'encoder',
      'policy',
    ],
  },
  'tap': {
    'env': {
      'enable_injection_points': get_option('injection_points') ? 'yes' : 'no',
    },
    'tests': [
      't/001_buffile.pl',
      't/002_spills.pl',
      't/003_models.pl',
      't/004_interruption.pl',
      't/005_failed_io.pl',
      't/006_damage.pl',
      't/007_auto.pl',
      't/008_replication_space.pl',
      't/009_logging.pl',
      't/010_take_back.pl',
      't/011_probes.pl',
      't/012_read_ahead.pl',
      't/013_shared_disk.pl',
      't/014_access.pl',
    ],
  },
}
