// Decides which device runs each node, and cuts the graph into parts that run one after another.
#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "ir/rewrite.h"
#include "runtime/target.h"

namespace quern {

// A node that the target's first device does not run as it is.
struct Fallback {
  ir::Id node;
  size_t device;  // that runs it; if that is the first, as its decomposition
  std::string reason;
};

struct Placement {
  struct Part {
    size_t device;
    ir::Rewritten piece;  // which that device accepts; its old nodes are the whole graph's
    std::vector<ir::Id> outputs;
  };

  std::vector<Part> parts;
  std::vector<Fallback> fallbacks;
};

class Unplaceable : public Error {
 public:
  Unplaceable(const std::string& message, const std::string& reason)
      : Error(Code::unsupported, message), reason_(reason) {}
  // The first device's own words, which name no node.
  const char* reason() const { return reason_.what(); }

 private:
  std::runtime_error reason_;  // copying it cannot throw
};

// A composite that a device declines is expanded there, if the device can run all of the expansion. Nodes
// that nothing needs are dropped. Throws Unplaceable if no device can run a node.
Placement place(const ir::Graph& graph, const Target& target);

}  // namespace quern
