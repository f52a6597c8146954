// Ops as users give them: by name, and with the liberties that docs/ops.md allows.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/builder.h"

namespace quern::api {

// The reverse of what a plugin is shown: see quern_plugin_node.
ir::Op op_from(std::string_view full_name, std::span<const double> attributes);

class UserBuilder : public ir::Builder {
 public:
  using Builder::Builder;

  // Takes negative axes, either operand broadcast, PyTorch's convolution weights, and a weight for any
  // floats.
  ir::Value add_leniently(ir::Op op, std::vector<ir::Value> operands);
  // A weight decoded on load; any other value as it is.
  ir::Value as_floats(ir::Value value);

 private:
  std::map<ir::Id, ir::Value> decoded_;
};

}  // namespace quern::api
