# What cputrack and cpustat share with the library. It leaves to its user which libcpcd to link.
libcpc_parts = static_library(
  'cpc-parts',
  files('counters.c', 'fault.c', 'requests.c', 'tracer.c'),
  dependencies: proto_dep,
  pic: true,
)
libcpc_parts_dep = declare_dependency(link_with: libcpc_parts, include_directories: '.', dependencies: proto_dep)

libcpc_pentium_sources = files('pentium.c')
libcpc_symbols = files('libcpc.sym')
libcpc = shared_library(
  'cpc',
  files('buf.c', 'context.c', 'handle.c', 'inherit.c', 'open.c', 'pctx.c'),
  files('registry.c', 'set.c', 'system.c', 'version_1.c'),
  libcpc_pentium_sources,
  include_directories: 'illumos',
  dependencies: [libcpc_parts_dep, libcpcd_dep, threads, cc.find_library('dl', required: false)],
  # It must outlive dlclose(), since a bound thread runs its destructor.
  link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'libcpc.sym', '-Wl,-z,now', '-Wl,-z,nodelete'],
  link_depends: libcpc_symbols,
  version: '1.0.0',
  install: true,
  install_rpath: get_option('prefix') == '/usr' ? '' : '$ORIGIN',
)

libcpc_dep = declare_dependency(
  link_with: libcpc,
  include_directories: [include_directories('.', 'illumos'), root_include],
)

install_headers('libcpc.h', 'libpctx.h')
install_headers(
  'illumos/sys/lwp.h',
  'illumos/sys/processor.h',
  'illumos/sys/procset.h',
  'illumos/sys/systeminfo.h',
  'illumos/sys/time.h',
  subdir: 'cpc/sys',
)
import('pkgconfig').generate(
  name: 'cpc',
  description: 'The libcpc interface of illumos, on cpcd',
  libraries: ['-L${libdir}', '-lcpc'],
  subdirs: ['.', 'cpc'],
)
