cpcctl_sources += files(
  'change.c',
  'command_side.c',
  'compare.c',
  'comparison.c',
  'options.c',
  'print_json.c',
  'print_markdown.c',
  'print_table.c',
  'schedule.c',
  'selection.c',
  'side.c',
  'student.c',
  'wording.c',
)
# stat uses these too.
cpcctl_sources += files('../saved/read.c', '../saved/saved_run.c', '../saved/write.c')
