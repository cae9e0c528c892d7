cpcctl_sources += files('collector.c', 'summary.c')
