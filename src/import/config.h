// A model's config.json, or one object inside it.
#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace quern {

// The readers give `fallback` for a key that is absent or null. They fail, naming the file and the key, if
// there is no fallback, or if the value is of another kind or out of range.
class Config {
 public:
  static Config read(const Path& path);
  static std::optional<Config> read_if_present(const Path& path);

  bool has(const std::string& key) const;  // even as null
  bool is_set(const std::string& key) const { return find(key) != nullptr; }

  // From 1 to `limit`.
  uint32_t count(const std::string& key, std::optional<uint32_t> fallback, uint32_t limit = INT32_MAX) const;
  // Above zero, also as a float.
  double positive(const std::string& key, std::optional<double> fallback) const;
  bool flag(const std::string& key, bool fallback) const;
  std::string text(const std::string& key, const std::optional<std::string>& fallback) const;
  // Empty for a key that is absent or null.
  std::vector<double> numbers(const std::string& key) const;
  std::vector<std::string> texts(const std::string& key) const;
  std::optional<double> number(const std::string& key) const;
  std::vector<std::string> keys() const;
  // Nothing for an object that is absent, null or empty.
  std::optional<Config> section(const std::string& key) const;

  // A multimodal model's text_config, with the outer keys that it lacks; otherwise this.
  Config of_text() const;

  // The key's value is valid, but quern cannot run such a model.
  [[noreturn]] void refuse(const std::string& key, std::string_view supported) const;
  [[noreturn]] void fail_invalid(const std::string& key, std::string_view needed) const;

 private:
  Config() = default;
  const nlohmann::json* find(const std::string& key) const;
  std::string describe(const std::string& key) const;

  std::shared_ptr<const nlohmann::json> object_;
  std::string file_name_;
  std::string key_prefix_;  // "rope_scaling."
};

}  // namespace quern
