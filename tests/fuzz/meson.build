# Listing libpfm4's thousands of events would take nearly all the time of the targets that list. `spec` has the real one.
without_libpfm = declare_dependency(sources: files('../../pcbe/events/sources/pfm_absent.c'))

session = declare_dependency(sources: files('session.c'), dependencies: [daemon_dep, without_libpfm])
preload_arguments = declare_dependency(
  sources: files('../../client/libcpcd/failure.c', '../../client/preload/arguments.c'),
  link_args: '-Wl,--wrap=syscall',
)

fuzz_targets = {
  'config': [daemon_dep],
  'metric': [cpcctl_dep, libm],
  'open': [session, preload_arguments],
  'pentium': [libcpc_dep],
  'pic_spec': [cpcctl_dep],
  'request': [session],
  'spec': [],
  'tables': [without_libpfm],
}

fuzz_library = static_library('fuzz', 'fuzz.c', dependencies: encoder_dep)

# Only the build that ./run makes can link the targets. Every other compiles them, so that they do not rot.
foreach name, dependencies : fuzz_targets
  if get_option('c_args').contains('-fsanitize=fuzzer-no-link')
    executable(
      'fuzz-' + name,
      name + '.c',
      link_with: fuzz_library,
      link_args: '-fsanitize=fuzzer',
      dependencies: [encoder_dep, dependencies],
    )
  else
    static_library('fuzz-' + name, name + '.c', dependencies: [encoder_dep, dependencies])
  endif
endforeach
