pytests += files('test_breakdown.py', 'test_cgroups.py', 'test_random_loads.py')
# These would fill the tables of other tests' daemons too.
pytests_alone += files('test_costs.py', 'test_losses.py')
