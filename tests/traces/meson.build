trace_replay_dep = declare_dependency(
  sources: files('replay.c'),
  include_directories: include_directories('.'),
  compile_args: '-DTRACE_DIR="@0@"'.format(meson.current_source_dir()),
  dependencies: trace_dep,
)
