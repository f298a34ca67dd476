cuda_path = get_option('toolkit') != '' ? get_option('toolkit') : '/usr/local/cuda'
cuda_args = fs.is_dir(cuda_path / 'include') ? ['-isystem', cuda_path / 'include'] : []
have_cuda = cc.has_header('cuda.h', args: cuda_args, required: get_option('cuda'))
have_cuda = have_cuda and clang.found()
cuda_headers = declare_dependency(compile_args: cuda_args)
subdir('cpu')
subdir('vulkan')
