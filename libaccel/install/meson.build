install_subdir('../include/accel', install_dir: get_option('includedir'))

# Hidden visibility does not keep an archive's names from clashing with a program's. So the archive
# holds one object, in which only the API is global.
merged = custom_target(
  input: libaccel_objects,
  output: 'merged.o',
  command: [cc.cmd_array(), '-r', '-nostdlib', '-o', '@OUTPUT@',
            cc.get_id() == 'gcc' ? '-flinker-output=nolto-rel' : [],
            '-Wl,--whole-archive', '@INPUT@', '-Wl,--no-whole-archive'],
)
localized = custom_target(
  input: merged,
  output: 'accel.o',
  command: [find_program('objcopy'), '--localize-hidden', '@INPUT@', '@OUTPUT@'],
)
static_library('accel', localized, install: true)

# Not Requires.private, which would make users of the shared library install hwloc's headers.
private_libs = ['-lhwloc', '-lm', '-ldl', '-pthread']

import('pkgconfig').generate(
  name: 'libaccel',
  description: 'One API for the CPU, CUDA and Vulkan devices of a Linux machine',
  libraries: [libaccel, '-lm'],
  libraries_private: private_libs,
  variables: {
    'kernelc': '${prefix}' / get_option('bindir') / 'accel-kernelc',
  },
)

foreach name : ['libaccel-config.cmake', 'libaccel-config-version.cmake']
  configure_file(input: name + '.in', output: name, format: 'cmake@',
    configuration: {
      'BINDIR': get_option('prefix') / get_option('bindir'),
      'INCLUDEDIR': get_option('prefix') / get_option('includedir'),
      'LIBDIR': get_option('prefix') / get_option('libdir'),
      'MAJOR': meson.project_version().split('.')[0],
      'PRIVATE_LIBS': ';'.join(private_libs),
      'VERSION': meson.project_version(),
    },
    install_dir: get_option('libdir') / 'cmake' / 'libaccel',
    install_tag: 'devel',
  )
endforeach
