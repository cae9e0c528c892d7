executable('marked', 'marked.c', dependencies: [libcpcd_dep, proto_dep, threads])
# A set-id program cannot use the build tree's run path.
executable('marked-static', 'marked.c', include_directories: '../../client/libcpcd', dependencies: libcpcd_internal_dep)
pytests += files('test_regions.py')

# No test: tests/bench/regions.py drives this program.
papi = dependency('papi', required: false)
executable(
  'costs',
  files('costs.c', '../bench/race.c'),
  c_args: '-DHAVE_PAPI=@0@'.format(papi.found().to_int()),
  dependencies: [libcpcd_dep, papi],
)
