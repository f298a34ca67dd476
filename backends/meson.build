subdir('cpu')
subdir('cuda')
subdir('vulkan')
