# The faults of a sanitizer's shadow memory would add a notice.
executable(
  'cpc_overflow',
  '../../docs/examples/cpc_overflow.c',
  c_args: '-fno-sanitize=address',
  dependencies: libcpc_dep,
)
executable(
  'test-libcpc',
  files('fixture.c', 'test_models.c', 'test_pctx.c', 'test_system.c', 'test_version_2.c'),
  dependencies: [criterion, libcpc_dep, threads, cc.find_library('dl', required: false)],
)
pytests += files('test_tools.py')
# It checks apportioned counts, which a busy neighbour can spoil.
pytests_alone += files('test_libcpc.py')

test(
  'pentium',
  executable(
    'test-pentium',
    ['test_pentium.c', libcpc_pentium_sources],
    dependencies: [criterion, libcpc_parts_dep, libcpcd_dep],
  ),
  suite: 'libcpc',
)
