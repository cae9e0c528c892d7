cpcctl_sources += files('exec.c')
