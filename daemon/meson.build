daemon_sources = files('config.c', 'log.c', 'safe_path.c', 'service.c')
daemon_deps = [pcbe_dep, config_file_dep, libevent, libm, libsystemd, threads]
subdir('os')
subdir('engine')
subdir('policy')
subdir('rpc')

# All but main(), so that tests can link it.
daemon_dep = declare_dependency(
  link_with: static_library('daemon', daemon_sources, dependencies: daemon_deps),
  dependencies: daemon_deps,
)

cpcd = executable('cpcd', 'main.c', dependencies: daemon_dep, install: true)
