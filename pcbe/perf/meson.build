pcbe_sources += files(
  'clone_witness.c',
  'counter.c',
  'denial.c',
  'execs.c',
  'exit_watch.c',
  'group.c',
  'keepalive.c',
  'perf.c',
  'ring.c',
  'switches.c',
  'test_count.c',
  'trial.c',
)

libbpf = dependency('libbpf', version: '>= 1.0', required: get_option('bpf'))
clang = find_program('clang', native: true, required: get_option('bpf'))
if libbpf.found() and clang.found()
  slices_object = custom_target(
    'slices.bpf.o',
    input: 'slices.bpf.c',
    output: 'slices.bpf.o',
    depend_files: 'slices_abi.h',
    command: [
      clang,
      ['-target', host_machine.endian() == 'little' ? 'bpfel' : 'bpfeb', '-O2', '-g', '-Wall', '-Wextra', '-Wshadow'],
      get_option('werror') ? ['-Werror'] : [],
      ['-ffile-prefix-map=' + meson.project_build_root() + '=.', '-I', '@SOURCE_ROOT@'],
      ['-idirafter', libbpf.get_variable(pkgconfig: 'includedir')],
      ['-idirafter', '/usr/include' / build_machine.cpu_family() + '-linux-gnu'],
      ['-c', '@INPUT@', '-o', '@OUTPUT@'],
    ],
  )
  # As an array in C source, the object is a dependency that every compiler cache can see.
  pcbe_sources += [
    files('slices.c'),
    custom_target(
      'slices_object.h',
      input: slices_object,
      output: 'slices_object.h',
      command: ['sh', '-c', 'od -An -v -tu1 "$1" | sed "s/[0-9][0-9]*/&,/g"', 'sh', '@INPUT@'],
      capture: true,
    ),
  ]
  pcbe_deps += libbpf
else
  pcbe_sources += files('slices_absent.c')
endif
