executable('test-calls', 'test_calls.c', dependencies: [criterion, libcpcd_internal_dep, threads])
pytests += files('test_exec_command.py', 'test_open.py', 'test_programs.py')

# These stand for programs that people have, which no sanitizer is in.
papi_dep = dependency('papi', required: false)
if papi_dep.found() and cc.has_header('perfmon/pfmlib.h')
  executable('papi-loop', 'papi_loop.c', dependencies: papi_dep, override_options: ['b_sanitize=none'])
  shared_module(
    'software-core',
    'software_core.c',
    dependencies: cc.find_library('dl', required: false),
    override_options: ['b_sanitize=none'],
  )
endif
