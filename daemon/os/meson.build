daemon_sources += files('cgroup.c', 'host.c', 'hotplug.c', 'task.c')
