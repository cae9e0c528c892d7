# Each directory adds its sources and what they need. Names and layouts open no device, so `cpcctl encode` may link them.
encoder_sources = files('pmu.c')
encoder_deps = [proto_dep]
subdir('events')
subdir('models')

encoder_library = static_library('encoder', encoder_sources, dependencies: encoder_deps)
encoder_dep = declare_dependency(link_with: encoder_library, dependencies: encoder_deps)

pcbe_sources = files('note.c', 'pcbe.c')
pcbe_deps = [encoder_dep, threads]
subdir('msr')
subdir('perf')

pcbe_library = static_library('pcbe', pcbe_sources, dependencies: pcbe_deps)
pcbe_dep = declare_dependency(link_with: pcbe_library, dependencies: pcbe_deps)
