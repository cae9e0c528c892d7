pcbe_sources += files('clone_witness.c', 'perf.c', 'ring.c', 'sentinel.c', 'switches.c', 'warmth.c')
