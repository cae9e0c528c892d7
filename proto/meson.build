protobuf_sources = custom_target(
  'protobuf',
  input: 'cpcd.proto',
  output: ['cpcd.pb-c.c', 'cpcd.pb-c.h'],
  command: [find_program('protoc-c'), '--proto_path', '@CURRENT_SOURCE_DIR@', '--c_out', '@OUTDIR@', '@INPUT@'],
)

proto_library = static_library(
  'proto',
  protobuf_sources,
  files(
    'cause.c',
    'framing.c',
    'listing.c',
    'pentium_events.c',
    'refusal.c',
    'spec.c',
    'tally.c',
    'util/arena.c',
    'util/cgroup_name.c',
    'util/cgroup_root.c',
    'util/cpu_list.c',
    'util/must.c',
    'util/support.c',
  ),
  include_directories: root_include,
  dependencies: protobuf_c,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)

proto_dep = declare_dependency(
  sources: protobuf_sources[1],
  link_with: proto_library,
  include_directories: root_include,
  dependencies: protobuf_c,
)

install_data('cpcd.proto', install_dir: pkgdatadir)

# Apart from the rest, so that libcpcd does not link inih. Debian's inih can be told at run time to take long lines.
config_file_dep = declare_dependency(
  link_with: static_library(
    'config_file',
    'util/config_file.c',
    c_args: cc.has_header_symbol('ini.h', 'ini_max_line', dependencies: inih) ? ['-DINIH_HAS_SETTINGS'] : [],
    dependencies: [proto_dep, inih],
  ),
  dependencies: [proto_dep, inih],
)
