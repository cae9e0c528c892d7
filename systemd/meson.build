# Below the prefix, whatever systemd.pc says. systemd searches these directories in both /usr and /usr/local.
unit_dir = prefix / 'lib/systemd/system'

install_data('cpcd.socket', install_dir: unit_dir)
install_data('cpcd.sysusers', rename: 'cpcd.conf', install_dir: prefix / 'lib/sysusers.d')
foreach unit : ['cpcd.service', 'cpcd-exporter.service', 'cpcd-modules.service']
  configure_file(input: unit + '.in', output: unit, configuration: {'bindir': bindir}, install_dir: unit_dir)
endforeach
