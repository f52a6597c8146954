// What a device can do, as far as choosing and sizing shaders goes. No graphics API appears here.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace quern::shaders {

enum class Tier : uint8_t { simple, subgroup, matrix };
inline constexpr std::array<std::string_view, 3> tier_names = {"simple", "subgroup", "matrix"};

// The best for an empty name. An error calls the setting `variable`.
Tier highest_tier(std::string_view name, std::string_view variable);

// What a kernel needs beyond the simple tier.
enum class Need : uint8_t { nothing, subgroups, f16, dot, matrices, tensors };
inline constexpr size_t need_count = 6;

constexpr Tier tier_of(Need need) {
  return need == Need::nothing ? Tier::simple : need < Need::matrices ? Tier::subgroup : Tier::matrix;
}

struct MatrixSize {
  int m = 0, n = 0, k = 0;

  bool operator==(const MatrixSize&) const = default;
};
// The cooperative matrices that the shaders are built for, best first.
inline constexpr std::array<MatrixSize, 4> matrix_sizes = {
    {{16, 16, 16}, {8, 16, 16}, {8, 8, 16}, {8, 8, 8}}};

// The defaults are the simple tier's rules.
struct Abilities {
  std::array<std::string, need_count> lacks;  // for each need: why the device does not meet it, or empty
  int64_t binding_bytes = 128 << 20;
  int64_t block_bytes = 1 << 30;  // in one allocation
  int64_t line_groups = 65535;    // along one axis of a dispatch
  int threads = 128;
  int shared_bytes = 16 << 10;
  bool binds_written_once = false;  // a block that a kernel writes may be in no other binding
  int builders = 8;                 // threads that may build kernels at once
  MatrixSize matrix;
  int lanes = 0;  // in a subgroup that has such matrices
  // Estimates, from the kind of device.
  int64_t parallel_groups = 8;   // it takes about this many workgroups to keep it busy
  bool is_roomy = false;         // it has the registers for wide tiles, and builds long shaders quickly
  double submission_work = 1e9;  // operations that end well before a watchdog would bark

  void cap_at(Tier highest);
  bool has(Need need) const { return lacks[static_cast<size_t>(need)].empty(); }
  Tier tier() const {
    if (has(Need::matrices)) return Tier::matrix;
    return has(Need::subgroups) || has(Need::f16) || has(Need::dot) ? Tier::subgroup : Tier::simple;
  }
};

// No device asks for more than this of a binding's offset.
inline constexpr int64_t alignment = 256;
inline constexpr int binding_count = 4;
inline constexpr int most_pushed_words = 32;

}  // namespace quern::shaders
