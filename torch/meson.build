# Needs neither PyTorch nor CUDA to build.
libaccel_torch = shared_library('accel-torch', 'allocator.cpp',
  dependencies: [libaccel_dep, threads],
  override_options: ['cpp_std=c++17'],
  gnu_symbol_visibility: 'inlineshidden',
  link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'allocator.map'],
  link_depends: 'allocator.map',
  install: true,
  install_rpath: get_option('prefix') == '/usr' ? '' : '$ORIGIN',
)
