// A plugin from another quern, whose ABI version differs.
#include <quern/plugin.h>

const quern_plugin* quern_plugin_entry(uint32_t host_abi_version) {
  static const quern_plugin table = {.abi_version = host_abi_version + 41};
  return &table;
}
