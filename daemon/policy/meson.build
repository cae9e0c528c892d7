daemon_sources += files(
  'caller.c',
  'decide.c',
  'grants.c',
  'loop_share.c',
  'quota.c',
  'rows.c',
)
