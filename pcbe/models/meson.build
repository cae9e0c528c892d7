encoder_sources += files('amd.c', 'families.c', 'intel.c', 'intel_cores.c', 'layout.c', 'models.c', 'pentium.c')
encoder_sources += files('../events/name_parts.c', '../events/sources/papi_intel.c')
