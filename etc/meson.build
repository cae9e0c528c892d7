meson.add_install_script('install-config', sysconfdir / 'cpcd', files('cpcd.conf', 'exporter.conf'))

install_data('examples/msr.conf', install_dir: pkgdatadir / 'examples')
install_data('prometheus/prometheus.yml', 'prometheus/cpcd.rules.yml', install_dir: pkgdatadir / 'prometheus')
install_data('grafana/cpcd.json', install_dir: pkgdatadir / 'grafana')
install_subdir('slurm', install_dir: pkgdatadir)

datadir = prefix / get_option('datadir')
install_data('completions/cpcctl.bash', rename: 'cpcctl', install_dir: datadir / 'bash-completion/completions')
install_data('completions/cpcctl.zsh', rename: '_cpcctl', install_dir: datadir / 'zsh/site-functions')
