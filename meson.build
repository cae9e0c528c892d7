project(
  'cpcd',
  'c',
  version: '0.2.0',
  license: 'MIT',
  meson_version: '>= 0.61',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-D_FILE_OFFSET_BITS=64', '-Wconversion', '-Wshadow', language: 'c')

prefix = get_option('prefix')
bindir = prefix / get_option('bindir')
sysconfdir = prefix / get_option('sysconfdir')
pkgdatadir = prefix / get_option('datadir') / 'cpcd'

build_config = configuration_data()
build_config.set_quoted('CPCD_VERSION', meson.project_version())
build_config.set_quoted('CPCD_BINDIR', bindir)
build_config.set_quoted('CPCD_CONFIG_DIR', sysconfdir / 'cpcd')
build_config.set_quoted('CPCD_DEFAULT_SOCKET', '/run/cpcd/cpcd.sock')
build_config.set_quoted('CPCD_DEFAULT_EVENT_TABLES', pkgdatadir / 'pmu-events')
configure_file(output: 'build_config.h', configuration: build_config)

# Every include is spelled from here, which lets a test check the direction of each.
root_include = include_directories('.')

threads = dependency('threads')
libm = cc.find_library('m', required: false)
protobuf_c = dependency('libprotobuf-c')
libevent = dependency('libevent_core')
jansson = dependency('jansson')
inih = dependency('inih')
libsystemd = dependency('libsystemd')

subdir('proto')
subdir('pcbe')
subdir('daemon')
subdir('client')
subdir('etc')
subdir('systemd')
subdir('docs/man')

criterion = dependency('criterion', required: get_option('tests'))
if criterion.found()
  subdir('tests')
endif
