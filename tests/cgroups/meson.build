pytests += files('test_breakdown.py', 'test_cgroups.py', 'test_costs.py', 'test_losses.py', 'test_random_loads.py')
