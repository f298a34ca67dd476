trace_replay_dep = declare_dependency(
  sources: files('replay.c'),
  include_directories: include_directories('.'),
  compile_args: '-DTRACE_DIR="@0@"'.format(meson.current_source_dir()),
  dependencies: trace_dep,
)

program = executable('test_traces', 'test_traces.c',
                     dependencies: [libaccel_dep, test_support_dep, trace_replay_dep])
# lavapipe's memory is from malloc(), which Meson would have fill every block.
foreach target : ['cpu', 'lavapipe']
  if target in conformance_targets
    test('traces-' + target, program, protocol: 'tap',
         env: conformance_targets[target] + {'MALLOC_PERTURB_': '0'},
         suite: ['traces', 'once'], timeout: 600)
  endif
endforeach

if have_tools
  test('replay', find_program('replay.sh'), args: accelctl, protocol: 'tap', suite: 'tools',
       timeout: 300)
endif
