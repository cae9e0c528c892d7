# Never sanitized: the shadow memory's page faults would blur the counts that tests expect.
workload = executable('workload', 'workload.c', dependencies: threads, override_options: ['b_sanitize=none'])
