cpcctl_sources += files('compare.c')
