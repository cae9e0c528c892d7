cpcd_exporter = executable(
  'cpcd-exporter',
  files(
    'cgroups.c',
    'collector.c',
    'cpus.c',
    'log.c',
    'main.c',
    'metrics.c',
    'scan.c',
    'selection.c',
    'server.c',
    'settings.c',
    'table.c',
    'text.c',
  ),
  dependencies: [libcpcd_internal_dep, libevent, dependency('libevent_extra'), config_file_dep],
  install: true,
)
