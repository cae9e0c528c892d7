pcbe_sources += files(
  '../pcbe.c',
  'bank.c',
  'cpuid.c',
  'devices.c',
  'diagnosis.c',
  'msr.c',
  'record.c',
  'registers.c',
)
