executable('jobs', 'jobs.c', dependencies: proto_dep)

pytests += files(
  'test_cgroups.py',
  'test_cpus.py',
  'test_names.py',
  'test_outages.py',
  'test_settings.py',
  'test_tls.py',
  'test_totals.py',
)
slow_pytests_alone += files('test_fleet.py')
