test(
  'proto',
  executable(
    'test-proto',
    files('test_spec.c', 'test_support.c', 'test_tally.c'),
    dependencies: [criterion, libcpcd_internal_dep],
  ),
  suite: 'unit',
)
