project('outside', 'c', 'cpp', default_options: ['c_std=c11', 'cpp_std=c++17', 'warning_level=3'])

libaccel = dependency('libaccel', fallback: 'libaccel')
kernel = custom_target(
  input: 'triple.kernel',
  output: ['triple.kernel.c', 'triple.kernel.h'],
  command: [find_program('accel-kernelc'), '@INPUT@', '-o', '@OUTPUT0@'],
)

executable('c-shared', 'main.c', kernel, dependencies: libaccel)
executable('cxx-shared', 'main.cpp', kernel, dependencies: libaccel)
