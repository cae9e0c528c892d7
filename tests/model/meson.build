fuse = dependency('fuse3', required: false)
register_model = []
if fuse.found()
  register_model = executable(
    'register-model',
    files(
      'amd.c',
      'control.c',
      'cpuid.c',
      'events.c',
      'filesystem.c',
      'intel.c',
      'machine.c',
      'main.c',
      'pentium.c',
      'processors.c',
    ),
    dependencies: [fuse, proto_dep],
  )
endif

pytests += files('test_register_model.py')
