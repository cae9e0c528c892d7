test(
  'cpcctl',
  executable(
    'test-cpcctl',
    files('test_expression.c', 'test_formulas.c', 'test_results.c', 'test_text.c', 'test_top_view.c', 'test_why.c'),
    dependencies: [criterion, cpcctl_dep, libm],
  ),
  suite: 'cpcctl',
)

pytests += files(
  'test_beside_perf.py',
  'test_command.py',
  'test_describing.py',
  'test_doubts.py',
  'test_metrics.py',
  'test_output.py',
  'test_runs.py',
  'test_stat.py',
  'test_top.py',
)
pytests_alone += files('test_why.py')
