encoder_sources += files('amd.c', 'families.c', 'intel.c', 'intel_cores.c', 'layout.c', 'models.c', 'pentium.c')
