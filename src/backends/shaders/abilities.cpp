#include "backends/shaders/abilities.h"

#include <algorithm>

#include "base/error.h"

namespace quern::shaders {

Tier highest_tier(std::string_view name, std::string_view variable) {
  if (name.empty()) return Tier::matrix;
  const auto found = std::ranges::find(tier_names, name);
  if (found == tier_names.end())
    fail(Code::invalid_argument, "{} is \"{}\": set it to simple, subgroup or matrix", variable, name);
  return static_cast<Tier>(found - tier_names.begin());
}

void Abilities::cap_at(Tier highest) {
  for (size_t need = 0; need < need_count; ++need) {
    if (tier_of(static_cast<Need>(need)) > highest)
      lacks[need] = fmt::format("the tier is capped at {}", tier_names[static_cast<size_t>(highest)]);
  }
}

}  // namespace quern::shaders
