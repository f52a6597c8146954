#include "import/config.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/numbers.h"
#include "formats/file_kind.h"
#include "formats/json_file.h"
#include "formats/presence.h"

namespace quern {

using nlohmann::json;

Config Config::read(const Path& path) {
  Config config;
  config.object_ = std::make_shared<const json>(read_json_file(path));
  config.file_name_ = to_utf8(path);
  if (!config.object_->is_object()) {
    fail(Code::bad_file, "{} holds no JSON object: download it again", config.file_name_);
  }
  return config;
}

std::optional<Config> Config::read_if_present(const Path& path) {
  return is_present(path) ? std::optional(read(path)) : std::nullopt;
}

bool Config::has(const std::string& key) const { return object_->contains(key); }

const json* Config::find(const std::string& key) const {
  const auto found = object_->find(key);
  return found == object_->end() || found->is_null() ? nullptr : &*found;
}

uint32_t Config::count(const std::string& key, std::optional<uint32_t> fallback, uint32_t limit) const {
  const json* value = find(key);
  double number = 0;
  if (value == nullptr) number = fallback.value_or(0);
  if (value != nullptr && value->is_number()) number = value->get<double>();
  if (number >= 1 && number <= limit && number == std::floor(number)) return static_cast<uint32_t>(number);
  fail_invalid(key, "a whole number from 1 to " + with_commas(limit));
}

double Config::positive(const std::string& key, std::optional<double> fallback) const {
  const json* value = find(key);
  if (value == nullptr && fallback) return *fallback;
  const double number = value != nullptr && value->is_number() ? value->get<double>() : 0;
  if (number >= std::numeric_limits<float>::min() && number <= std::numeric_limits<float>::max())
    return number;
  fail_invalid(key, "a finite number above zero");
}

bool Config::flag(const std::string& key, bool fallback) const {
  const json* value = find(key);
  if (value == nullptr) return fallback;
  if (!value->is_boolean()) fail_invalid(key, "true or false");
  return value->get<bool>();
}

std::string Config::text(const std::string& key, const std::optional<std::string>& fallback) const {
  const json* value = find(key);
  if (value == nullptr && fallback) return *fallback;
  if (value == nullptr || !value->is_string()) fail_invalid(key, "a string");
  return value->get<std::string>();
}

std::vector<double> Config::numbers(const std::string& key) const {
  const nlohmann::json* value = find(key);
  if (value == nullptr) return {};
  if (!value->is_array() || !std::ranges::all_of(*value, &nlohmann::json::is_number))
    fail_invalid(key, "a list of numbers");
  return value->get<std::vector<double>>();
}

std::vector<std::string> Config::texts(const std::string& key) const {
  const nlohmann::json* value = find(key);
  if (value == nullptr) return {};
  if (!value->is_array() || !std::ranges::all_of(*value, &nlohmann::json::is_string))
    fail_invalid(key, "a list of strings");
  return value->get<std::vector<std::string>>();
}

std::optional<double> Config::number(const std::string& key) const {
  const nlohmann::json* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_number()) fail_invalid(key, "a number");
  return value->get<double>();
}

std::vector<std::string> Config::keys() const {
  std::vector<std::string> names;
  for (const auto& item : object_->items()) names.push_back(item.key());
  return names;
}

std::optional<Config> Config::section(const std::string& key) const {
  const json* value = find(key);
  if (value == nullptr || value->empty()) return std::nullopt;
  if (!value->is_object()) fail_invalid(key, "an object");
  Config inner = *this;
  inner.object_ = std::shared_ptr<const json>(object_, value);
  inner.key_prefix_ += key + ".";
  return inner;
}

Config Config::of_text() const {
  Config text = section("text_config").value_or(*this);
  json merged = *text.object_;
  for (const auto& [key, value] : object_->items()) merged.emplace(key, value);
  // The output layer is the outer model's, so that can tie it whatever its text part says.
  if (flag("tie_word_embeddings", false)) merged["tie_word_embeddings"] = true;
  text.object_ = std::make_shared<const json>(std::move(merged));
  return text;
}

std::string Config::describe(const std::string& key) const {
  const json* value = find(key);
  if (value == nullptr) return fmt::format("{} gives no {}{}", file_name_, key_prefix_, key);
  // dump() would show NaN and the infinities as null.
  const std::string shown =
      value->is_number_float() ? fmt::format("{}", value->get<double>()) : value->dump();
  return fmt::format("{} sets {}{} to {}", file_name_, key_prefix_, key, printable(shown));
}

void Config::refuse(const std::string& key, std::string_view supported) const {
  fail(Code::unsupported, "{}, which quern cannot run: it supports {}", describe(key), supported);
}

void Config::fail_invalid(const std::string& key, std::string_view needed) const {
  fail(Code::bad_file, "{}, and {} is needed: mend the file, or download it again", describe(key), needed);
}

}  // namespace quern
