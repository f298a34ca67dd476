unit_tests = [
  'test_cpu',
  'test_naming',
  'test_text',
]

foreach name : unit_tests
  program = executable(name, name + '.c', dependencies: [libaccel_internal_dep, test_support_dep])
  test(name, program, protocol: 'tap', suite: 'unit', timeout: 300)
endforeach
