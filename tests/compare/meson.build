test(
  'compare',
  executable('test-compare', files('test_gate.c', 'test_intervals.c'), dependencies: [criterion, cpcctl_dep, libm]),
  suite: 'compare',
  timeout: 300,
)

pytests += files('test_commands.py', 'test_output.py', 'test_saved_runs.py')
slow_pytests += files('test_repeats.py')
