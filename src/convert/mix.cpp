#include "convert/mix.h"

#include <algorithm>
#include <array>

#include "base/ascii.h"

namespace quern {
namespace {

constexpr std::array mixes = {
    Mix{"F32", 0, &format::f32},
    Mix{"F16", 1, &format::f16},
    Mix{"BF16", 32, &format::bf16},
    Mix{"Q8_0", 7, &format::q8_0},
    Mix{"Q4_0", 2, &format::q4_0},
    Mix{"Q4_1", 3, &format::q4_1},
    Mix{"Q5_0", 8, &format::q5_0},
    Mix{"Q5_1", 9, &format::q5_1},
    Mix{"IQ4_NL", 25, &format::iq4_nl, Upgrades::shared_values},
    Mix{"Q4_K_S", 14, &format::q4_k, Upgrades::first_layers},
    Mix{"Q4_K_M", 15, &format::q4_k, Upgrades::half_of_layers},
    Mix{"Q5_K_S", 16, &format::q5_k},
    Mix{"Q5_K_M", 17, &format::q5_k, Upgrades::half_of_layers},
    Mix{"Q6_K", 18, &format::q6_k},
};

}  // namespace

const Mix* find_mix(std::string_view name) {
  std::string upper = ascii_upper(name);
  if (upper == "Q4_K" || upper == "Q5_K") upper += "_M";
  const auto found = std::ranges::find(mixes, upper, &Mix::name);
  return found == mixes.end() ? nullptr : &*found;
}

std::string mix_names() {
  std::string names;
  for (const Mix& mix : mixes) {
    if (!names.empty()) names += ", ";
    names += mix.name;
  }
  return names;
}

}  // namespace quern
