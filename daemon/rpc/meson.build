daemon_sources += files(
  'bind.c',
  'connection.c',
  'describe.c',
  'dispatch.c',
  'explain.c',
  'holding.c',
  'list.c',
  'listener.c',
  'peer.c',
  'pool.c',
  'server.c',
  'status.c',
)
