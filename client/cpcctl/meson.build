cpcctl_sources = files(
  'child.c',
  'connection.c',
  'counting.c',
  'cpustat.c',
  'cputrack.c',
  'cputrack_options.c',
  'default_set.c',
  'encode.c',
  'encode_list.c',
  'encode_machine.c',
  'expression_evaluate.c',
  'expression_parse.c',
  'facts.c',
  'figure.c',
  'formulas.c',
  'info.c',
  'known_work.c',
  'list.c',
    'loss.c',
  'memory.c',
  'message.c',
  'metric.c',
  'metric_groups.c',
  'metrics.c',
  'omissions.c',
  'output.c',
  'pic_spec.c',
  'pic_tool.c',
  'self_test.c',
  'sheet.c',
  'sheet_records.c',
  'sheet_table.c',
  'signals.c',
  'stat.c',
  'stat_options.c',
  'stat_report.c',
  'status.c',
  'target.c',
  'task_watch.c',
  'terminal.c',
  'text.c',
  'top.c',
  'top_options.c',
  'top_view.c',
)
cpcctl_deps = [libcpc_parts_dep, libcpcd_internal_dep, encoder_dep]

# All but main(), so that tests and fuzzers can link the parts.
cpcctl_library = static_library('cpcctl', cpcctl_sources, dependencies: cpcctl_deps)
cpcctl_dep = declare_dependency(link_with: cpcctl_library, dependencies: cpcctl_deps)

cpcctl = executable('cpcctl', 'main.c', dependencies: cpcctl_dep, install: true)

# Not in bindir, where Debian has another cpustat.
foreach name : ['cputrack', 'cpustat']
  install_symlink(name, install_dir: get_option('libexecdir') / 'cpcd', pointing_to: bindir / 'cpcctl')
endforeach
