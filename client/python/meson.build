# The distribution's Python, whatever comes first in PATH. The package itself suits any from 3.9 on.
python_places = run_command(
  find_program('/usr/bin/python3', 'python3'),
  files('locate.py'),
  prefix,
  get_option('libdir'),
  check: true,
).stdout().split('\n')

install_data(
  'cpcd/__init__.py',
  'cpcd/_counting.py',
  'cpcd/_errors.py',
  'cpcd/_library.py',
  'cpcd/_reading.py',
  'cpcd/_regions.py',
  'cpcd/py.typed',
  install_dir: python_places[0],
)
install_symlink('libcpcd.so.1', install_dir: python_places[0], pointing_to: python_places[1] / 'libcpcd.so.1')
