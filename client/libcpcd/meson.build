libcpcd_static = static_library(
  'cpcd-internal',
  files(
    'binding.c',
    'buf.c',
    'cgroup.c',
    'channel.c',
    'client.c',
    'control.c',
    'describe.c',
    'direct.c',
    'failure.c',
    'nowait.c',
    'queue.c',
    'region.c',
    'region_process.c',
    'region_thread.c',
    'sample.c',
    'set.c',
    'stopwatch.c',
    'user_page.c',
  ),
  c_args: cc.get_supported_arguments('-fno-semantic-interposition', '-fno-plt'),
  dependencies: [proto_dep, threads],
  pic: true,
)

# For this project's programs, which also use call.h.
libcpcd_internal_dep = declare_dependency(link_with: libcpcd_static, dependencies: [proto_dep, threads])

libcpcd_symbols = files('libcpcd.sym')
libcpcd = shared_library(
  'cpcd',
  link_whole: libcpcd_static,
  dependencies: [proto_dep, threads],
  # Binding at load time keeps the dynamic linker out of the first sample and of signal handlers.
  # It stays after dlclose(), since a thread that has marked regions calls it when it ends.
  link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'libcpcd.sym', '-Wl,-z,now', '-Wl,-z,nodelete'],
  link_depends: libcpcd_symbols,
  version: '1.0.0',
  install: true,
)

libcpcd_dep = declare_dependency(link_with: libcpcd, include_directories: [include_directories('.'), root_include])

install_headers('cpcd.h')
import('pkgconfig').generate(
  name: 'cpcd',
  description: 'Count CPU events through the cpcd daemon',
  libraries: ['-L${libdir}', '-lcpcd'],
)
