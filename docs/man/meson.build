scdoc = find_program('scdoc', required: get_option('man'))
if not scdoc.found()
  subdir_done()
endif

foreach page : ['cpcctl.1', 'libcpcd.3', 'cpcd.conf.5', 'cpcd.8', 'cpcd-exporter.8']
  custom_target(
    page,
    input: page + '.scd',
    output: page,
    command: scdoc,
    feed: true,
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man' + page.split('.')[-1],
  )
endforeach
