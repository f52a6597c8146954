// Vectors as sets.
#pragma once

#include <algorithm>
#include <vector>

namespace quern::grammar {

template <class T>
void sort_distinct(std::vector<T>& values) {
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

template <class T>
bool contains(const std::vector<T>& values, T value) {
  return std::find(values.begin(), values.end(), value) != values.end();
}

// Both are sorted.
template <class T>
bool share_a_value(const std::vector<T>& a, const std::vector<T>& b) {
  if (a.size() > b.size()) return share_a_value(b, a);
  return std::ranges::any_of(a, [&](T value) { return std::binary_search(b.begin(), b.end(), value); });
}

}  // namespace quern::grammar
