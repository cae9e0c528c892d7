pytests += files('test_workload.py')
