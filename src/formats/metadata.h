// A model's named values, with GGUF's types.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace quern {

template <class... Scalars>
using ScalarOrArray = std::variant<Scalars..., std::vector<Scalars>...>;

using MetadataValue = ScalarOrArray<uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, float, bool,
                                    std::string, uint64_t, int64_t, double>;

// The typed readers accept any stored type that holds the value. They give nothing for a missing key, and
// fail, naming the key, for a value of another kind.
class Metadata {
 public:
  using Entry = std::pair<std::string, MetadataValue>;

  void set(std::string key, MetadataValue value);  // replaces an earlier value
  void erase(std::string_view key);
  const std::vector<Entry>& entries() const { return entries_; }  // in the order of first setting
  const MetadataValue* find(std::string_view key) const;

  bool is_array(std::string_view key) const;
  std::optional<int64_t> integer(std::string_view key) const;
  std::optional<double> real(std::string_view key) const;
  std::optional<bool> boolean(std::string_view key) const;
  std::optional<std::string> string(std::string_view key) const;
  std::optional<std::vector<int64_t>> integers(std::string_view key) const;
  std::optional<std::vector<float>> reals(std::string_view key) const;
  const std::vector<std::string>* strings(std::string_view key) const;

 private:
  std::vector<Entry> entries_;
  std::map<std::string, size_t, std::less<>> positions_;  // a tree, so that no choice of keys makes it slow
};

}  // namespace quern
