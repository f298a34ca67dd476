accelctl = executable('accelctl',
  files(
    'info.c',
    'list.c',
    'main.c',
    'table.c',
  ),
  dependencies: [tools_common_dep, curses],
  install: true,
  install_rpath: tool_rpath,
)
