#include "ir/type.h"

#include <array>

namespace quern::ir {

int64_t Type::inner() const {
  int64_t count = 1;
  for (size_t axis = 1; axis < rank(); ++axis) count *= shape[axis].constant;
  return count;
}

std::string to_string(const Type& type) {
  static constexpr std::array kinds = {"floats[", "indices[", "weight[", "kv_cache["};
  std::string text = kinds.at(static_cast<size_t>(type.kind));
  for (const Dim& dim : type.shape) {
    if (text.back() != '[') text += ", ";
    text += dim.fixed() ? std::to_string(dim.constant) : "$" + std::to_string(dim.symbol);
  }
  return text + "]";
}

}  // namespace quern::ir
