lib_sources += files(
  'bell.c',
  'embedded_share.c',
  'embedded_timeline.c',
  'keeper.c',
  'ledger.c',
  'memfd.c',
  'module_share.c',
  'module_timeline.c',
  'nodes.c',
  'relay.c',
)
