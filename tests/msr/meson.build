executable('bursts', 'bursts.c', dependencies: proto_dep)

pytests += files('test_beside_the_kernel.py')
pytests += files('test_device_faults.py', 'test_large_hosts.py', 'test_pics.py', 'test_processors.py')
pytests_alone += files('test_apportioning.py', 'test_hybrids.py', 'test_rotation.py')
