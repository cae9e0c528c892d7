cpcctl_sources += [files('exec.c', 'preloading.c', 'program.c'), preload_link_sources]
cpcctl_deps += declare_dependency(
  compile_args: [
    '-DPRELOAD_NAME="@0@"'.format(preload_name),
    '-DPRELOAD_DIR="@0@"'.format(prefix / preload_dir),
  ],
)
