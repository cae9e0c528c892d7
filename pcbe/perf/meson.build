pcbe_sources += files('perf.c')
