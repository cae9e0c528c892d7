# Each directory adds its pytest files to one of these lists. "Alone" means that no other test runs meanwhile.
pytests = []
pytests_alone = []
slow_pytests = []
slow_pytests_alone = []

subdir('rig')
subdir('model')
subdir('unit')
subdir('engine')
subdir('events')
subdir('pcbe')
subdir('e2e')
subdir('cgroups')
subdir('msr')
subdir('libcpcd')
subdir('libcpc')
subdir('cpcctl')
subdir('metrics')
subdir('compare')
subdir('regions')
subdir('python')
subdir('preload')
subdir('exporter')
subdir('cluster')
subdir('service')
subdir('fuzz')
subdir('bench')
subdir('guests')

fs = import('fs')
# The distribution's pytest and protobuf belong to the distribution's Python, whatever comes first in PATH.
test_python = find_program('/usr/bin/python3', 'python3')

foreach kind : [
  {'files': pytests, 'parallel': true, 'slow': false},
  {'files': pytests_alone, 'parallel': false, 'slow': false},
  {'files': slow_pytests, 'parallel': true, 'slow': true},
  {'files': slow_pytests_alone, 'parallel': false, 'slow': true},
]
  foreach file : kind['files']
    directory = fs.name(fs.parent(file))
    test(
      directory + '-' + fs.stem(file),
      test_python,
      args: ['-m', 'pytest', file],
      env: {'CPCD_BUILD_DIR': meson.project_build_root()} + (kind['slow'] ? {'CPCD_TEST_SLOW': '1'} : {}),
      suite: kind['slow'] ? 'slow' : directory,
      is_parallel: kind['parallel'],
      timeout: kind['slow'] ? 600 : 300,
    )
  endforeach
endforeach
