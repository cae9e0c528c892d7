cpcctl_sources += files('source.c', 'tables.c', 'tree.c')
cpcctl_deps += config_file_dep
