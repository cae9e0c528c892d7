daemon_sources += files(
  'caller.c',
  'decide.c',
  'grants.c',
  'quota.c',
  'rows.c',
)
