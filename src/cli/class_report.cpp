#include "cli/class_report.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/json_string.h"
#include "base/printable.h"

namespace quern::cli {

std::vector<RankedClass> top_classes(std::span<const float> logits, std::span<const std::string> labels,
                                     size_t count) {
  std::vector<size_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t index) { return logits[index]; });
  const double largest = logits[order[0]];
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - largest);
  std::vector<RankedClass> classes;
  for (const size_t index : std::span(order).first(std::min(count, order.size()))) {
    const bool named = index < labels.size() && !labels[index].empty();
    classes.push_back({index, named ? labels[index] : fmt::format("class {}", index),
                       std::exp(logits[index] - largest) / total});
  }
  return classes;
}

std::string classes_as_text(std::span<const RankedClass> classes) {
  std::string text;
  for (const RankedClass& one : classes)
    text += fmt::format("{:6.2f}%  {}\n", one.probability * 100, shown(one.label));
  return text;
}

std::string classes_as_json(std::string_view file, std::span<const RankedClass> classes) {
  std::string list;
  for (const RankedClass& one : classes) {
    list += fmt::format(R"({}{{"index": {}, "label": {}, "probability": {:.7g}}})", list.empty() ? "" : ", ",
                        one.index, json_string(one.label), one.probability);
  }
  return fmt::format(R"({{"file": {}, "labels": [{}]}})", json_string(file), list);
}

std::string shown(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const Utf8Character next = first_character(text);
    const bool plain = next.state == Utf8Character::State::valid && next.code >= ' ' &&
                       (next.code < 0x7F || next.code >= 0xA0);
    result += plain ? std::string(text.substr(0, next.size)) : printable(text.substr(0, next.size));
    text.remove_prefix(next.size);
  }
  return result;
}

}  // namespace quern::cli
