executable('count', '../../docs/examples/count.c', dependencies: libcpcd_dep)
executable('survivor', 'survivor.c', dependencies: [libcpcd_dep, libcpc_dep])
executable('test-api', 'test_api.c', dependencies: [criterion, libcpcd_dep, threads])
pytests += files('test_library.py')

counted_calls = []
foreach name : ['malloc', 'calloc', 'reallocarray', 'send', 'recv', 'pthread_mutex_lock']
  counted_calls += '-Wl,--wrap=' + name
endforeach

test(
  'libcpcd',
  executable(
    'test-libcpcd',
    files('test_scripted.c', 'test_short_way.c', 'test_user_page.c'),
    dependencies: [criterion, libcpcd_internal_dep],
    link_args: counted_calls,
  ),
  suite: 'libcpcd',
)
