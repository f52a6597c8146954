// An image's likeliest classes, as text or JSON.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace quern::cli {

struct RankedClass {
  size_t index;
  std::string label;
  double probability;
};

// Likeliest first. A class whose label is missing or empty is "class N". The logits must be finite.
std::vector<RankedClass> top_classes(std::span<const float> logits, std::span<const std::string> labels,
                                     size_t count);

// A line for each class.
std::string classes_as_text(std::span<const RankedClass> classes);
// One object, on one line.
std::string classes_as_json(std::string_view file, std::span<const RankedClass> classes);

// With control characters and bytes that are not UTF-8 spelled out, so that a terminal obeys nothing in it.
std::string shown(std::string_view text);

}  // namespace quern::cli
