# No tests: tests/guests/run boots the guests that use these.
executable('probe', files('probe.c'), dependencies: libcpcd_dep)
shared_library(
  'x86pmu',
  files('x86_pmu/pmu.c'),
  gnu_symbol_visibility: 'default',
  override_options: ['b_sanitize=none'],
)
