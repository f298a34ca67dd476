# What takes several processes. These run on the embedded link here, and again in the guest.
foreach name : ['test_owner_death']
  program = executable(name, name + '.c', dependencies: [libaccel_dep, test_support_dep])
  test(name, program, protocol: 'tap', suite: 'link', timeout: 600)
endforeach
