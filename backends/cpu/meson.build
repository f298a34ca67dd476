lib_sources += files('command.c', 'device.c', 'memory.c', 'stream.c')
