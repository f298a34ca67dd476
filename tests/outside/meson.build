# Instrumented libraries work only in programs that are built to match.
if get_option('b_sanitize') == 'none' and not get_option('b_coverage') and not meson.is_cross_build()
  test('installed', find_program('installed.sh'),
       args: [meson.project_build_root(), get_option('prefix'), get_option('libdir')],
       env: conformance_targets.get('lavapipe', {}), protocol: 'tap', suite: ['outside', 'once'],
       timeout: 600)
  test('abi', find_program('abi.sh'), args: meson.project_build_root(), depends: libaccel,
       protocol: 'tap', suite: ['outside', 'once'], timeout: 600)
endif
