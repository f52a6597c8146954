#include "formats/metadata.h"

#include <concepts>
#include <type_traits>

#include "base/error.h"

namespace quern {
namespace {

template <class T>
concept Array = std::same_as<T, std::vector<typename T::value_type>>;

template <class T>
constexpr std::string_view kind_of() {
  if (std::same_as<T, bool>) return "boolean";
  if (std::integral<T>) return "integer";
  return std::floating_point<T> ? "float" : "string";
}

[[noreturn]] void fail_kind(std::string_view key, const MetadataValue& value, std::string_view wanted) {
  const std::string found = std::visit(
      []<class T>(const T&) {
        if constexpr (Array<T>) {
          return fmt::format("{} array", kind_of<typename T::value_type>());
        } else {
          return std::string(kind_of<T>());
        }
      },
      value);
  fail(Code::bad_file, "metadata key {} has the type {}, and {} is needed: convert the model again", key,
       found, wanted);
}

template <class Stored, class Wanted>
concept ReadableAs = kind_of<Stored>() == kind_of<Wanted>() ||
                     (kind_of<Stored>() == "integer" && kind_of<Wanted>() == "float");

template <class Wanted, class Stored>
Wanted convert(std::string_view key, const Stored& value) {
  if constexpr (std::same_as<Wanted, int64_t>) {
    if (!std::in_range<int64_t>(value)) {
      fail(Code::bad_file, "metadata key {} holds {}, which is too large: convert the model again", key,
           value);
    }
  }
  return static_cast<Wanted>(value);
}

template <class Wanted>
std::optional<Wanted> scalar(std::string_view key, const MetadataValue* value, std::string_view wanted) {
  if (value == nullptr) return std::nullopt;
  return std::visit(
      [&]<class T>(const T& stored) -> Wanted {
        if constexpr (!Array<T> && ReadableAs<T, Wanted>) return convert<Wanted>(key, stored);
        fail_kind(key, *value, wanted);
      },
      *value);
}

template <class Wanted>
std::optional<std::vector<Wanted>> array(std::string_view key, const MetadataValue* value,
                                         std::string_view wanted) {
  if (value == nullptr) return std::nullopt;
  return std::visit(
      [&]<class T>(const T& stored) -> std::vector<Wanted> {
        if constexpr (Array<T>) {
          if constexpr (ReadableAs<typename T::value_type, Wanted>) {
            std::vector<Wanted> result(stored.size());
            for (size_t i = 0; i < stored.size(); ++i) result[i] = convert<Wanted>(key, stored[i]);
            return result;
          }
        }
        fail_kind(key, *value, wanted);
      },
      *value);
}

}  // namespace

void Metadata::set(std::string key, MetadataValue value) {
  if (const auto found = positions_.find(key); found != positions_.end()) {
    entries_[found->second].second = std::move(value);
    return;
  }
  entries_.emplace_back(key, std::move(value));
  positions_.emplace(std::move(key), entries_.size() - 1);
}

void Metadata::erase(std::string_view key) {
  const auto found = positions_.find(key);
  if (found == positions_.end()) return;
  const size_t erased = found->second;
  positions_.erase(found);
  entries_.erase(entries_.begin() + static_cast<ptrdiff_t>(erased));
  for (auto& [name, position] : positions_) position -= position > erased ? 1 : 0;
}

const MetadataValue* Metadata::find(std::string_view key) const {
  const auto found = positions_.find(key);
  return found == positions_.end() ? nullptr : &entries_[found->second].second;
}

bool Metadata::is_array(std::string_view key) const {
  const MetadataValue* value = find(key);
  return value != nullptr && std::visit([]<class T>(const T&) { return Array<T>; }, *value);
}

std::optional<int64_t> Metadata::integer(std::string_view key) const {
  return scalar<int64_t>(key, find(key), "an integer");
}

std::optional<double> Metadata::real(std::string_view key) const {
  return scalar<double>(key, find(key), "a number");
}

std::optional<bool> Metadata::boolean(std::string_view key) const {
  return scalar<bool>(key, find(key), "a boolean");
}

std::optional<std::string> Metadata::string(std::string_view key) const {
  return scalar<std::string>(key, find(key), "a string");
}

std::optional<std::vector<int64_t>> Metadata::integers(std::string_view key) const {
  return array<int64_t>(key, find(key), "an array of integers");
}

std::optional<std::vector<float>> Metadata::reals(std::string_view key) const {
  return array<float>(key, find(key), "an array of numbers");
}

const std::vector<std::string>* Metadata::strings(std::string_view key) const {
  const MetadataValue* value = find(key);
  const auto* strings = std::get_if<std::vector<std::string>>(value);
  if (value != nullptr && strings == nullptr) fail_kind(key, *value, "an array of strings");
  return strings;
}

}  // namespace quern
