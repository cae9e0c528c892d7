pytests += files('test_breakdown.py', 'test_cgroups.py')
