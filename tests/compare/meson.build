test(
  'compare',
  executable('test-compare', files('test_gate.c', 'test_intervals.c'), dependencies: [criterion, cpcctl_dep, libm]),
  suite: 'compare',
  timeout: 300,
)
