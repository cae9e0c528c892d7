test(
  'engine',
  executable(
    'test-engine',
    files(
      'simulated_cpu.c',
      'test_accuracy.c',
      'test_apportion.c',
      'test_avoided_pics.c',
      'test_breakdown.c',
      'test_estimator.c',
      'test_ledger.c',
      'test_loop_share.c',
      'test_moves.c',
      'test_placement.c',
      'test_rotation.c',
      'test_sole_task.c',
      'test_timeline.c',
    ),
    dependencies: [criterion, daemon_dep, libm],
  ),
  suite: 'engine',
  timeout: 120,
)
