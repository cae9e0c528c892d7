encoder_sources += files(
  'catalog.c',
  'encoder.c',
  'event_list.c',
  'fields.c',
  'host_processor.c',
  'implemented.c',
  'name_parts.c',
  'nearest.c',
  'processor.c',
  'resolve.c',
  'units.c',
  'sources/aliases.c',
  'sources/generic.c',
  'sources/groups.c',
  'sources/legacy.c',
  'sources/legacy_amd.c',
  'sources/papi_intel.c',
  'sources/sysfs.c',
  'sources/table_entry.c',
  'sources/tables.c',
  'sources/topdown.c',
)
encoder_deps += jansson
subdir('groups')

# Only the header is needed to build: the library is loaded when a name first needs it.
have_libpfm = cc.has_header('perfmon/pfmlib.h', required: get_option('libpfm'))
if have_libpfm
  encoder_sources += files('sources/pfm.c')
  encoder_deps += cc.find_library('dl', required: false)
else
  encoder_sources += files('sources/pfm_absent.c')
endif

if get_option('event-tables') != ''
  event_tables = meson.project_source_root() / get_option('event-tables')
  if not import('fs').is_dir(event_tables)
    error('-Devent-tables: @0@ is not a directory'.format(event_tables))
  endif
  install_subdir(event_tables, install_dir: pkgdatadir / 'pmu-events', strip_directory: true, exclude_directories: '.git')
endif
