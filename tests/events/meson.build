test(
  'requests',
  executable('test-requests', 'test_requests.c', dependencies: [criterion, encoder_dep]),
  suite: 'events',
)

executable('resolver', 'resolver.c', dependencies: pcbe_dep)

pytests += files(
  'test_binds.py',
  'test_encode.py',
  'test_forms.py',
  'test_install.py',
  'test_kernel_pmus.py',
  'test_names.py',
  'test_table_files.py',
  'test_vendor_tables.py',
)
