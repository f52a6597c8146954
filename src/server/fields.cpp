#include "server/fields.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/printable.h"
#include "server/api_error.h"

namespace quern::server {
namespace {

// Some languages write every number with a point.
std::optional<int64_t> whole_number(const Json& value) {
  if (value.is_number_unsigned() && value.get<uint64_t>() > INT64_MAX) return std::nullopt;
  if (value.is_number_integer()) return value.get<int64_t>();
  if (!value.is_number()) return std::nullopt;
  const auto real = value.get<double>();
  return std::abs(real) <= 0x1p53 && real == std::floor(real) ? std::optional(static_cast<int64_t>(real))
                                                              : std::nullopt;
}

Input read_input(const Json& value, std::string param, int64_t vocabulary_size) {
  if (value.is_string()) return {std::move(param), value.get<std::string>()};
  if (!value.is_array() || value.empty())
    refuse(param, "{} must be a string, or an array that is not empty", param);
  client::Tokens tokens;
  for (const Json& item : value) {
    const int64_t token = whole_number(item).value_or(-1);
    if (token < 0 || token >= vocabulary_size)
      refuse(param, "{}[{}] must be a token's id, from 0 to {}", param, tokens.size(), vocabulary_size - 1);
    tokens.push_back(static_cast<int32_t>(token));
  }
  return {std::move(param), std::nullopt, std::move(tokens)};
}

}  // namespace

Fields::Fields(const Json& object, std::string path) : object_(object), path_(std::move(path)) {
  if (!object.is_object()) refuse(path_, "{} must be a JSON object", path_.empty() ? "the body" : path_);
}

std::string Fields::path_of(std::string_view name) const {
  return fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", name);
}

void Fields::expected(std::string_view name, std::string_view what) const {
  refuse(path_of(name), "{} must be {}", path_of(name), what);
}

const Json* Fields::find(std::string_view name) {
  known_.push_back(name);
  const auto found = object_.find(name);
  return found == object_.end() || found->is_null() ? nullptr : &*found;
}

const Json& Fields::require(std::string_view name) {
  const Json* value = find(name);
  if (value == nullptr) refuse(path_of(name), "{} is missing", path_of(name));
  return *value;
}

std::optional<bool> Fields::flag(std::string_view name) {
  const Json* value = find(name);
  if (value == nullptr) return std::nullopt;
  if (!value->is_boolean()) expected(name, "true or false");
  return value->get<bool>();
}

std::optional<std::string> Fields::text(std::string_view name) {
  return find(name) != nullptr ? std::optional(required_text(name)) : std::nullopt;
}

std::string Fields::required_text(std::string_view name) {
  const Json& value = require(name);
  if (!value.is_string()) expected(name, "a string");
  return value.get<std::string>();
}

std::optional<double> Fields::number(std::string_view name, double least, double most) {
  const Json* value = find(name);
  if (value == nullptr) return std::nullopt;
  if (!value->is_number() || value->get<double>() < least || value->get<double>() > most)
    expected(name, fmt::format("a number from {} to {}", least, most));
  return value->get<double>();
}

std::optional<int64_t> Fields::integer(std::string_view name, int64_t least, int64_t most) {
  const Json* value = find(name);
  if (value == nullptr) return std::nullopt;
  const std::optional<int64_t> whole = whole_number(*value);
  if (!whole || *whole < least || *whole > most)
    expected(name, fmt::format("a whole number from {} to {}", least, most));
  return whole;
}

std::string Fields::word(std::string_view name, std::initializer_list<std::string_view> words) {
  std::string given = text(name).value_or(std::string(*words.begin()));
  if (std::ranges::count(words, given) == 0)
    expected(name, fmt::format("\"{}\", not \"{}\"", fmt::join(words, "\" or \""), printable(given)));
  return given;
}

const Json* Fields::object(std::string_view name) {
  const Json* value = find(name);
  if (value != nullptr && !value->is_object()) expected(name, "an object");
  return value;
}

const Json* Fields::array(std::string_view name) {
  const Json* value = find(name);
  if (value != nullptr && !value->is_array()) expected(name, "an array");
  return value;
}

void Fields::lacks(std::string_view name, std::string_view neutral) {
  const Json* value = find(name);
  if (value == nullptr || value->dump() == neutral) return;
  throw ApiError(400,
                 fmt::format("quern cannot honour {}: leave it out, or set it to {}", path_of(name), neutral),
                 path_of(name), "unsupported_parameter");
}

void Fields::skip(std::initializer_list<std::string_view> names) { known_.insert(known_.end(), names); }

void Fields::finish() const {
  for (const auto& [name, value] : object_.items()) {
    if (value.is_null() || std::ranges::count(known_, name) > 0) continue;
    const std::string path = path_of(printable(name));
    throw ApiError(400, fmt::format("{} is not a parameter that quern has here: leave it out", path), path,
                   "unknown_parameter");
  }
}

std::vector<Input> read_inputs(Fields& fields, const char* name, size_t most, int64_t vocabulary_size) {
  const Json& given = fields.require(name);
  if (!given.is_array() || given.empty() || given.front().is_number())
    return {read_input(given, name, vocabulary_size)};
  if (given.size() > most) refuse(name, "{} has {} items, and the limit is {}", name, given.size(), most);
  std::vector<Input> inputs;
  for (const Json& item : given)
    inputs.push_back(read_input(item, fmt::format("{}[{}]", name, inputs.size()), vocabulary_size));
  return inputs;
}

}  // namespace quern::server
