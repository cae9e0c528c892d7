# The other files here need servers and guests: tests/cluster/run runs them.
pytests += files('test_files.py')
