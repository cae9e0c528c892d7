pytests += files('test_cgroups.py', 'test_cpus.py', 'test_outages.py', 'test_settings.py')
slow_pytests_alone += files('test_fleet.py')
