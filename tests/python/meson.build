pytests += files('test_package.py')
