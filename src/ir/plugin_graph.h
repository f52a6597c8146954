// A graph as the C structs of quern/plugin.h.
#pragma once

#include <quern/plugin.h>

#include <span>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace quern {

class PluginGraph {
 public:
  // Both must outlive this.
  PluginGraph(const ir::Graph& graph, std::span<const uint8_t> switched_off);
  PluginGraph(const PluginGraph&) = delete;
  PluginGraph& operator=(const PluginGraph&) = delete;

  const quern_plugin_graph* view() const { return &view_; }

 private:
  struct Held {
    std::string op;
    std::vector<quern_plugin_dim> shape;
    std::vector<double> attributes;
  };

  std::vector<uint8_t> bytes_;
  std::vector<Held> held_;
  std::vector<quern_plugin_node> nodes_;
  quern_plugin_graph view_;
};

}  // namespace quern
