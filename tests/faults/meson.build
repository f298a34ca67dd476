scenario_dep = declare_dependency(
  sources: [files('scenario.c'), kernel_generator.process('add.kernel')],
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
  env: {'VK_ICD_FILENAMES': '/dev/null/none.json'}, protocol: 'tap', suite: 'faults', timeout: 600)
