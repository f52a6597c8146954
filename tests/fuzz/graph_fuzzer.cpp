// An input is a serialised graph.
#include <algorithm>

#include "harness.h"
#include "ir/rewrite.h"
#include "ir/serialise.h"

void quern::fuzz::try_input(std::string_view input) {
  using namespace ir;
  Graph graph = deserialise({reinterpret_cast<const uint8_t*>(input.data()), input.size()});
  // Not the input itself: the builder turns a cut of a weight into another weight.
  const std::vector<uint8_t> bytes = serialise(graph);
  require(serialise(deserialise(bytes)) == bytes, "bytes give the same graph back");

  const std::vector<int64_t> sizes(graph.symbols().size(), largest_symbol);
  for (Id id = 0; id < graph.size(); ++id) {
    require(!describe(graph, id).empty(), "a node has a description");
    [[maybe_unused]] const volatile int64_t must_not_overflow = graph[id].type.elements(sizes) * 4;
  }

  for (bool expanded = true; std::exchange(expanded, false);) {
    Rewritten next = expand_composites(graph, [&](Id) { return expanded = true; });
    for (Id id = 0; id < graph.size(); ++id) {
      require(next.graph[next.values[id]].type == graph[id].type, "expanding keeps every type");
    }
    graph = std::move(next.graph);
  }
}
