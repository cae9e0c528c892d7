pytests += files('test_completion.py', 'test_docs.py', 'test_units.py')
slow_pytests += files('test_install.py')

# tests/guests builds this for arm64. Building it here too keeps it compiling, and lets the linter see it.
executable('probe', '../guests/probe.c', dependencies: libcpcd_dep)
