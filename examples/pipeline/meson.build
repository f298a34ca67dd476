# The benchmarks run the same stages.
pipeline_stages_dep = declare_dependency(
  sources: [files('reference.c', 'stages.c'), kernel_generator.process('pipeline.kernel')],
  include_directories: include_directories('.'),
  dependencies: example_dep,
)

libpng = dependency('libpng', required: get_option('examples'))
turbojpeg = dependency('libturbojpeg', required: get_option('examples'))
have_pipeline = libpng.found() and turbojpeg.found()
if have_pipeline
  pipeline = executable('pipeline', 'front.c', 'image.c', 'worker.c',
                        dependencies: [pipeline_stages_dep, libpng, turbojpeg])
else
  warning('the pipeline is left out: it needs libpng and libturbojpeg')
endif
