bench_dep = declare_dependency(
  link_with: static_library('harness', 'harness.c', dependencies: [libaccel_dep, dependency('json-c')]),
  include_directories: include_directories('.'),
  dependencies: [libaccel_dep, threads, libm, libdl],
)

xshmfence = dependency('xshmfence', required: false)
executable('bench-fence', 'fence.c', dependencies: [bench_dep, xshmfence],
           c_args: xshmfence.found() ? ['-DHAVE_XSHMFENCE'] : [])

vulkan_loader = dependency('vulkan', required: false)
if have_vulkan and vulkan_loader.found()
  executable('bench-vulkan', 'vulkan.c', spirv_header.process('increment.comp'),
             dependencies: [bench_dep, vulkan_loader])endif

touch_kernel = kernel_generator.process('touch.kernel')
executable('bench-graph', 'graph.c', touch_kernel, dependencies: bench_dep)
if have_cuda
  executable('bench-cuda', 'cuda.c', touch_kernel, dependencies: [bench_dep, cuda_headers])
endif
