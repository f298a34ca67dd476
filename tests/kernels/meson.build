generator_test = executable('test_generator', 'test_generator.c',
                            dependencies: [libaccel_internal_dep, test_support_dep])
foreach target : ['cpu', 'lavapipe', 'cuda']
  if target in conformance_targets
    environment = conformance_targets[target]
    # The long draw would take minutes on an emulated GPU.
    only = target == 'cpu' ? {} : {'ACCEL_TEST_FILTER': 'the_counter*'}
    test('test_generator-' + target, generator_test, env: environment + only, protocol: 'tap',
         suite: ['kernels', target], timeout: 300)
    if have_examples and have_pipeline
      test('examples-' + target, find_program('python3'),
           args: ['-B', files('../tools/examples.py'), meson.project_build_root()],
           env: environment, depends: [examples, pipeline], protocol: 'tap',
           suite: ['examples', target], timeout: 600)
    endif
  endif
endforeach

if have_examples and have_pipeline
  test('pipeline', find_program('python3'),
       args: ['-B', files('../tools/pipeline_host.py'), meson.project_build_root()],
       depends: pipeline, protocol: 'tap', suite: 'examples', timeout: 600)
endif

if glslang.found() and clang.found()
  test('kernelc', find_program('python3'),
       args: ['-B', files('../tools/kernelc.py'), meson.project_build_root()],
       protocol: 'tap', suite: ['kernels', 'once'], timeout: 600)
else
  warning('accel-kernelc is not tested: that needs glslang and clang')
endif
