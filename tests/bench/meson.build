# No tests: tests/bench/run drives this program.
papi = dependency('papi', required: false)
executable(
  'probe',
  files('bare.c', 'calls.c', 'loads.c', 'pics.c', 'probe.c', 'race.c'),
  c_args: '-DHAVE_PAPI=@0@'.format(papi.found().to_int()),
  dependencies: [libcpcd_dep, papi],
)
