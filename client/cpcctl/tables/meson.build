cpcctl_sources += files('tables.c')
