test(
  'proto',
  executable('test-proto', files('test_spec.c', 'test_support.c', 'test_tally.c'), dependencies: [criterion, proto_dep]),
  suite: 'unit',
)
test('ledger-reset', executable('test-ledger-reset', 'test_ledger_reset.c', dependencies: [criterion, daemon_dep]), suite: 'unit')
