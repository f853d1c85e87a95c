# A wrapper around PostgreSQL's own meson build, which ./configure sets up in
# the pg/ subdirectory of the build directory.

project('postgresql-temp-file-compression',
  license: 'PostgreSQL',
  meson_version: '>=0.57',
)

builddir = meson.current_build_dir()
scripts = meson.current_source_dir() / 'scripts'
python = find_program('python3')

if not import('fs').is_file(builddir / 'settings.json')
  error('run ./configure instead of "meson setup": it gets and patches PostgreSQL')
endif

custom_target('postgresql',
  output: 'postgresql',
  command: ['env', 'PYTHONPATH=' + scripts, python, '-m', 'tooling.build', builddir],
  build_by_default: true,
  build_always_stale: true,
  console: true,
)

# Each test is a part of scripts/check.  They share one temporary installation,
# so they run one at a time; PostgreSQL's suites have time limits of their own.
foreach part : [
  'series', 'scripts', 'suites', 'regress-lz4', 'regress-zstd', 'regress-auto', 'postgres',
]
  test(part,
    python,
    args: [scripts / 'check', '--builddir', builddir, part],
    is_parallel: false,
    timeout: 0,
  )
endforeach
