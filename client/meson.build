subdir('libcpcd')
subdir('libcpc')
subdir('cpcctl')
subdir('exporter')
