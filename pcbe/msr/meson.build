pcbe_sources += files(
  'cpuid.c',
  'devices.c',
  'diagnosis.c',
  'msr.c',
  'programming.c',
  'record.c',
  'registers.c',
  'test_count.c',
  'visit.c',
)
