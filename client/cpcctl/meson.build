cpcctl_sources = files(
  'child.c',
  'connection.c',
  'default_set.c',
  'list.c',
  'message.c',
  'signals.c',
  'status.c',
  'encode/encode.c',
  'encode/list.c',
  'encode/machine.c',
  'illumos/cpustat.c',
  'illumos/cputrack.c',
  'illumos/cputrack_options.c',
  'illumos/pic_spec.c',
  'illumos/pic_tool.c',
  'info/info.c',
  'info/known_work.c',
  'info/self_test.c',
  'output/loss.c',
  'output/measurement.c',
  'output/metric_columns.c',
  'output/notes.c',
  'output/omissions.c',
  'output/output.c',
  'output/records.c',
  'output/results.c',
  'output/table.c',
  'output/text.c',
  'output/totals.c',
  'stat/chosen_metric.c',
  'stat/control.c',
  'stat/counting.c',
  'stat/domains.c',
  'stat/execution.c',
  'stat/metric_constants.c',
  'stat/metric_groups.c',
  'stat/metrics.c',
  'stat/options.c',
  'stat/plan.c',
  'stat/report.c',
  'stat/runner.c',
  'stat/stat.c',
  'stat/target.c',
  'stat/task_watch.c',
  'top/options.c',
  'top/terminal.c',
  'top/top.c',
  'top/view.c',
  'why/pipeline.c',
  'why/survey.c',
  'why/time.c',
  'why/tree.c',
  'why/verdict.c',
  'why/why.c',
)
cpcctl_deps = [libcpc_parts_dep, libcpcd_internal_dep, encoder_dep]

subdir('compare')
subdir('exec')
subdir('regions')
subdir('tables')

# All but main(), so that tests and fuzzers can link the parts.
cpcctl_library = static_library('cpcctl', cpcctl_sources, metrics_sources, dependencies: cpcctl_deps)
cpcctl_dep = declare_dependency(link_with: cpcctl_library, dependencies: cpcctl_deps)

cpcctl = executable('cpcctl', 'main.c', dependencies: cpcctl_dep, install: true)

# Not in bindir, where Debian has another cpustat.
foreach name : ['cputrack', 'cpustat']
  install_symlink(name, install_dir: get_option('libexecdir') / 'cpcd', pointing_to: bindir / 'cpcctl')
endforeach
