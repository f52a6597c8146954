#include "jinja/value.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "jinja/limits.h"
#include "jinja/text.h"

namespace quern::jinja {
namespace {

struct List {
  Items items;
  mutable bool consumed = false;  // of a generator, which never outlives its render
};

void check_count(size_t count) {
  if (count > max_items) reject("a list or dict grows past the limit of {} items", with_commas(max_items));
}

}  // namespace

Value::Value(Kind kind, std::shared_ptr<const void> data, int depth)
    : kind_(kind), depth_(depth), data_(std::move(data)) {
  if (depth > max_value_depth) reject("lists and dicts nest deeper than the limit of {}", max_value_depth);
}

Value Value::undefined(std::string_view name) {
  while (name.size() > max_name_bytes) name = name.substr(0, character_before(name, max_name_bytes).begin);
  return {Kind::undefined, std::make_shared<std::string>(name)};
}

Value Value::boolean(bool value) {
  Value result = integer(value ? 1 : 0);
  result.kind_ = Kind::boolean;
  return result;
}

Value Value::integer(int64_t value) {
  Value result(Kind::integer, nullptr);
  result.number_ = value;
  return result;
}

Value Value::real(double value) {
  Value result = integer(std::bit_cast<int64_t>(value));
  result.kind_ = Kind::real;
  return result;
}

Value Value::big_integer(std::string digits) {
  return {Kind::big_integer, std::make_shared<std::string>(std::move(digits))};
}

Value Value::string(MarkedText text, bool safe) {
  Value result(Kind::string, std::make_shared<MarkedText>(std::move(text)));
  result.safe_ = safe;
  return result;
}

Value Value::list(Items items, Kind kind) {
  check_count(items.size());
  int depth = 0;
  for (const Value& item : items) depth = std::max(depth, item.depth_);
  return {kind, std::make_shared<List>(List{std::move(items)}), depth + 1};
}

Value Value::dict(Dict entries) {
  int depth = 0;
  for (const auto& [key, value] : entries) depth = std::max(depth, value.depth_);
  return {Kind::dict, std::make_shared<Dict>(std::move(entries)), depth + 1};
}

Value Value::method(Method bound) {
  const int depth = bound.self.depth_ + 1;
  return {Kind::method, std::make_shared<Method>(std::move(bound)), depth};
}

Value Value::object(const std::shared_ptr<Object>& target) {
  return {Kind::object, std::make_shared<std::weak_ptr<Object>>(target)};
}

template <class T>
const T& Value::data(bool fits, std::string_view wanted) const {
  if (!fits) reject("expected {} but found {}", wanted, describe());
  return *static_cast<const T*>(data_.get());
}

int64_t Value::as_integer() const {
  if (!is_integral()) reject("expected an integer but found {}", describe());
  return number_;
}

double Value::as_real() const {
  if (!is_number()) reject("expected a number but found {}", describe());
  return is(Kind::real) ? std::bit_cast<double>(number_) : static_cast<double>(number_);
}

const MarkedText& Value::as_text() const { return data<MarkedText>(is(Kind::string), "a string"); }
const std::string& Value::as_digits() const { return data<std::string>(is(Kind::big_integer), "digits"); }
const Items& Value::as_items() const { return data<List>(has_items(), "a sequence").items; }
const Dict& Value::as_dict() const { return data<Dict>(is(Kind::dict), "a dict"); }
const Method& Value::as_method() const { return data<Method>(is(Kind::method), "a method"); }

std::shared_ptr<Object> Value::as_object() const {
  auto target = data<std::weak_ptr<Object>>(is(Kind::object), "a namespace").lock();
  if (!target) reject("using a macro or loop after the end of its block is not supported");
  return target;
}

bool Value::truthy() const {
  if (is(Kind::undefined) || is(Kind::none)) return false;
  if (is_number()) return as_real() != 0;
  if (is(Kind::string)) return !as_string().empty();
  if (is(Kind::dict) || (has_items() && !is(Kind::generator))) return length() > 0;
  return true;
}

Value Value::iterate() const {
  Items items;
  if (is(Kind::string)) {
    check_count(length());
    for (size_t at = 0; at < as_string().size();) {
      const Character c = character_at(as_string(), at);
      items.push_back(string(substring(as_text(), c.begin, c.end)));
      at = c.end;
    }
  } else if (is(Kind::dict)) {
    for (const auto& [key, value] : as_dict()) items.push_back(key);
  } else if (!is(Kind::undefined)) {
    const List& source = data<List>(has_items(), "something to loop over");
    if (is(Kind::generator) && std::exchange(source.consumed, true)) {
      reject("reading a generator twice is not supported: pass it through the list filter first");
    }
    return *this;
  }
  return list(std::move(items));
}

size_t Value::length() const {
  if (is(Kind::undefined)) return 0;
  if (is(Kind::string)) return count_characters(as_string());
  if (is(Kind::dict)) return as_dict().size();
  return data<List>(has_items() && !is(Kind::generator), "something with a length").items.size();
}

size_t Value::bytes() const {
  if (is(Kind::string)) return as_string().size() + as_text().literal.size() * sizeof(MarkedText::Range);
  if (is(Kind::dict)) return as_dict().size() * 6 * sizeof(Value);
  return has_items() ? as_items().size() * 2 * sizeof(Value) : 0;
}

std::string_view Value::type_name() const {
  static constexpr std::array names = {
      "Undefined", "NoneType", "bool",      "int",         "float",      "big int",   "str",  "list",
      "tuple",     "range",    "dict_keys", "dict_values", "dict_items", "generator", "dict", "method"};
  static_assert(names.size() == static_cast<size_t>(Kind::object));
  return is(Kind::object) ? as_object()->type_name() : names[static_cast<size_t>(kind_)];
}

std::string Value::describe() const {
  if (!is(Kind::undefined)) return fmt::format("a value of type '{}'", type_name());
  if (!data_) return "an undefined value";
  return fmt::format("the undefined '{}'", *static_cast<const std::string*>(data_.get()));
}

std::optional<Dict::Key> Dict::key_of(const Value& value) {
  if (value.is(Kind::string)) return Key{Kind::string, 0, value.as_string()};
  if (value.is_integral()) return Key{Kind::integer, value.as_integer(), {}};
  if (value.is(Kind::none) || value.is(Kind::undefined)) return Key{value.kind(), 0, {}};
  if (!value.is(Kind::real)) return std::nullopt;
  const double real = value.as_real();
  const bool whole = std::abs(real) < 0x1p63 && real == std::floor(real);  // 1.0 and 1 are the same key
  if (whole) return Key{Kind::integer, static_cast<int64_t>(real), {}};
  return Key{Kind::real, std::bit_cast<int64_t>(real), {}};
}

void Dict::set(const Value& key, Value value) {
  const std::optional<Key> index_key = key_of(key);
  if (!index_key) reject("{} is not supported as a key", key.describe());
  const auto [place, added] = index_.try_emplace(*index_key, entries_.size());
  if (added) entries_.emplace_back(key, Value());
  entries_[place->second].second = std::move(value);
  check_count(entries_.size());
}

const Value* Dict::find(const Key& key) const {
  const auto place = index_.find(key);
  return place == index_.end() ? nullptr : &entries_[place->second].second;
}

const Value* Dict::find(std::string_view key) const { return find(Key{Kind::string, 0, key}); }

const Value* Dict::find(const Value& key) const {
  const std::optional<Key> index_key = key_of(key);
  return index_key ? find(*index_key) : nullptr;
}

void Object::assign(std::string_view name, const Value& /*value*/) {
  reject("cannot set '{}' on a {}, only on a namespace", name, type_name());
}

Value Object::call(const Arguments& /*arguments*/) { reject("cannot call a {}", type_name()); }

}  // namespace quern::jinja
