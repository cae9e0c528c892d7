cpcctl_sources += files('compare.c', '../saved/read.c', '../saved/saved_run.c', '../saved/write.c')
