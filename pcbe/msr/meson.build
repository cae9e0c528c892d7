pcbe_sources += files(
  'bank.c',
  'cpuid.c',
  'devices.c',
  'diagnosis.c',
  'msr.c',
  'record.c',
  'registers.c',
  'test_count.c',
  'visit.c',
)
