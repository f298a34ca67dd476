accelctl = executable('accelctl',
  files(
    'info.c',
    'list.c',
    'main.c',
    'replay-plot.c',
    'replay.c',
    'table.c',
  ),
  dependencies: [tools_common_dep, curses, trace_dep],
  install: true,
  install_rpath: tool_rpath,
)
