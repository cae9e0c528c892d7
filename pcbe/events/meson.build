encoder_sources += files(
  'catalog.c',
  'encoder.c',
  'event_list.c',
  'fields.c',
  'generic.c',
  'nearest.c',
  'processor.c',
  'resolve.c',
  'sysfs.c',
  'units.c',
)
