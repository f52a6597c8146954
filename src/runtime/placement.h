// Decides which device runs each node, and cuts the graph into parts that run one after another.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "ir/rewrite.h"
#include "runtime/target.h"

namespace quern {

// Consecutive layers that one device is to run: the nodes from `first` up to the next share's.
struct Share {
  ir::Id first;
  size_t device;
  int64_t layers;
};

// A node that its preferred device does not run as it is.
struct Fallback {
  ir::Id node;
  size_t preferred;
  size_t device;  // that runs it; if that is the preferred one, as its decomposition
  std::string reason;

  bool moved() const { return device != preferred; }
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
  // The preferred device's own words, which name no node.
  const char* reason() const { return reason_.what(); }

 private:
  std::runtime_error reason_;  // copying it cannot throw
};

// A cache lives in one part, so all from its first use to its last goes to one device. For each node that is
// such a first use, this gives the last; for the others, 0.
std::vector<ir::Id> cache_stretch_ends(const ir::Graph& graph);

// A node prefers the device of its share, or with no shares the target's first, and then those after that. A
// composite that a device declines is expanded there, if the device can run all of the expansion. Nodes that
// nothing needs are dropped. Throws Unplaceable if no device can run a node.
Placement place(const ir::Graph& graph, const Target& target, std::span<const Share> shares = {});

}  // namespace quern
