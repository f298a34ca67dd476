spirv_header = generator(find_program('glslangValidator'),
  arguments: ['--quiet', '--target-env', 'vulkan1.2', '--vn', '@BASENAME@_spirv', '-o', '@OUTPUT@',
              '@INPUT@'],
  output: '@BASENAME@.spv.h',
)

scenario_dep = declare_dependency(
  sources: [files('scenario.c'), spirv_header.process('add.comp')],
  include_directories: include_directories('.'),
  dependencies: test_support_dep,
)

wrapped = []
foreach name : ['aligned_alloc', 'calloc', 'free', 'malloc', 'mmap64', 'munmap', 'pthread_create',
                'realloc', 'reallocarray', 'strdup']
  wrapped += '-Wl,--wrap=' + name
endforeach
test('host-faults',
  executable('host-faults', 'host.c', dependencies: [libaccel_internal_dep, scenario_dep],
             link_args: wrapped),
  protocol: 'tap', suite: 'faults', timeout: 600)
