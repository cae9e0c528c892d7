preload_name = 'libcpcd-preload.so'
preload_dir = get_option('libdir') / 'cpcd'
preload_link_sources = files('link.c')

# It is loaded into programs that have no sanitizer's runtime, so it builds what it shares with libcpcd once more.
shared_module(
  'cpcd-preload',
  files('arguments.c', 'counters.c', 'stand_ins.c', '../libcpcd/channel.c', '../libcpcd/failure.c'),
  files('../../proto/framing.c', '../../proto/refusal.c', '../../proto/util/support.c'),
  preload_link_sources,
  protobuf_sources,
  c_args: ['-DPRELOAD_NAME="@0@"'.format(preload_name), '-ffunction-sections', '-fdata-sections'],
  link_args: ['-Wl,--gc-sections', '-Wl,-z,nodelete'],
  include_directories: root_include,
  dependencies: [protobuf_c, threads, cc.find_library('dl', required: false)],
  gnu_symbol_visibility: 'hidden',
  override_options: ['b_sanitize=none', 'b_lto=false'],
  install: true,
  install_dir: preload_dir,
)
