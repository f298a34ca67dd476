executable('tenant', 'tenant.c', dependencies: libaccel_dep)

test('accelctl', find_program('python3'),
     args: ['-B', files('accelctl_host.py'), meson.project_build_root()],
     depends: accelctl, protocol: 'tap', suite: 'tools', timeout: 300)
