# What takes several processes. These two run on the embedded link here, and again in the guest.
foreach name : ['test_owner_death', 'test_storm']
  program = executable(name, name + '.c', dependencies: [libaccel_dep, test_support_dep])
  test(name, program, env: {'ACCEL_LINK': 'embedded'}, protocol: 'tap', suite: 'link', timeout: 600)
endforeach

# These need the module, and run only in the guest.
executable('test_budget', 'test_budget.c', dependencies: [libaccel_dep, test_support_dep])
foreach name : ['test_choice', 'test_numa']
  executable(name, name + '.c', dependencies: [libaccel_internal_dep, test_support_dep])
endforeach
pinning_deps = [dependency('libdrm', required: false), dependency('liburing', required: false)]
if pinning_deps[0].found() and pinning_deps[1].found()
  executable('test_pinning', 'test_pinning.c',
             dependencies: [libaccel_dep, test_support_dep, pinning_deps])
endif
