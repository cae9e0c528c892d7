# The register model without its file system: simulation.c connects it to pread and pwrite.
simulation = files(
  '../model/amd.c',
  '../model/cpuid.c',
  '../model/events.c',
  '../model/intel.c',
  '../model/machine.c',
  '../model/pentium.c',
  '../model/processors.c',
  'simulation.c',
)

test(
  'pcbe',
  executable(
    'test-pcbe',
    simulation,
    files('test_faults.c', 'test_models.c', 'test_open.c', 'test_programming.c', 'test_record.c', 'test_vectors.c'),
    dependencies: [criterion, pcbe_dep],
  ),
  suite: 'pcbe',
  timeout: 300,
)

test(
  'pcbe-perf',
  executable('test-perf', 'test_perf.c', link_args: '-Wl,--wrap=syscall', dependencies: [criterion, pcbe_dep]),
  suite: 'pcbe',
)
