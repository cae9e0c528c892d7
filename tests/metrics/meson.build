pytests += files('test_group_codes.py', 'test_group_formulas.py', 'test_group_names.py', 'test_own_metrics.py')
