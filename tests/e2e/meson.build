pytests += files('test_layers.py', 'test_workload.py')
