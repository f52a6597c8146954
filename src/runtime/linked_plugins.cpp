#include "runtime/registry.h"

quern::LinkedPlugins quern::linked_plugins() { return {}; }
