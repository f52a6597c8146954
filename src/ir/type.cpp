#include "ir/type.h"

#include <array>

namespace quern::ir {

int64_t Type::inner(size_t axis) const {
  int64_t count = 1;
  while (++axis < rank()) count *= shape[axis].constant;
  return count;
}

Around Type::around(size_t axis, Sizes sizes) const {
  const int64_t outer = axis == 0 ? 1 : shape[0].at(sizes) * (inner() / inner(axis - 1));
  return {outer, shape[axis].at(sizes), inner(axis)};
}

std::string to_string(const Type& type) {
  static constexpr std::array kinds = {"floats[", "indices[", "weight[", "kv_cache[", "state["};
  std::string text = kinds.at(static_cast<size_t>(type.kind));
  for (const Dim& dim : type.shape) text += (text.back() != '[' ? ", " : "") + to_string(dim);
  return text + "]";
}

}  // namespace quern::ir
