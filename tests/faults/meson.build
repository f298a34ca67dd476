scenario_dep = declare_dependency(
  sources: [files('module_steps.c', 'scenario.c', 'steps.c'), kernel_generator.process('add.kernel')],
  include_directories: include_directories('.'),
  dependencies: test_support_dep,
)

wrapped = []
foreach name : ['aligned_alloc', 'calloc', 'eventfd', 'fcntl64', 'free', 'ioctl', 'malloc',
                'memfd_create', 'mmap64', 'munmap', 'open64', 'pthread_create', 'realloc',
                'reallocarray', 'scandir64', 'strdup']
  wrapped += '-Wl,--wrap=' + name
endforeach
test('host-faults',
  executable('host-faults', 'host.c', dependencies: [libaccel_internal_dep, scenario_dep],
             link_args: wrapped),
  env: {'ACCEL_LINK': 'embedded', 'VK_ICD_FILENAMES': '/dev/null/none.json'},
  protocol: 'tap', suite: 'faults', timeout: 600)
