# Copyright (c) 2026, PostgreSQL Global Development Group

tempcompress_sources = files(
  'sample.c',
  'statements.c',
  'stats.c',
  'tempcompress.c',
  'trial.c',
)

if host_system == 'windows'
  tempcompress_sources += rc_lib_gen.process(win32ver_rc, extra_args: [
    '--NAME', 'tempcompress',
    '--FILEDESC', 'tempcompress - measure the compression of temporary files',])
endif

tempcompress = shared_module('tempcompress',
  tempcompress_sources,
  kwargs: contrib_mod_args,
)
contrib_targets += tempcompress

install_data(
  'tempcompress--1.0--1.1.sql',
  'tempcompress--1.0.sql',
  'tempcompress--1.1--1.2.sql',
  'tempcompress--1.2--1.3.sql',
  'tempcompress--1.3.sql',
  'tempcompress.control',
  kwargs: contrib_data_args,
)

tests += {
  'name': 'tempcompress',
  'sd': meson.current_source_dir(),
  'bd': meson.current_build_dir(),
  'regress': {
    'sql': [
      'tempcompress',
      'oldextversions',
    ],
  },
  'tap': {
    'tests': [
      't/001_server_stats.pl',
    ],
  },
}
