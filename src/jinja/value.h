// The Python values that a template sees.
//
// As in Jinja's immutable sandbox, lists and dicts never change, so they cannot form a cycle, and their depth
// is checked as they are made, so code may recurse over them. Everything else is an Object, which values
// refer to weakly.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "base/marked_text.h"

namespace quern::jinja {

enum class Kind : uint8_t {
  undefined,
  none,
  boolean,
  integer,
  real,
  big_integer,  // past 64 bits, as in a JSON schema's bounds: it can only be printed
  string,
  list,
  tuple,
  range,
  dict_keys,
  dict_values,
  dict_items,
  generator,  // what map, select and their like give: always true, without a length, and read once
  dict,
  method,
  object,
};

class Value;
class Dict;
class Object;
struct Method;
using Items = std::vector<Value>;

// Cheap to copy. An accessor rejects a value of the wrong kind.
class Value {
 public:
  Value() = default;  // undefined
  static Value undefined(std::string_view name);
  static Value none() { return {Kind::none, nullptr}; }
  static Value boolean(bool value);
  static Value integer(int64_t value);
  static Value real(double value);
  static Value big_integer(std::string digits);
  static Value string(MarkedText text, bool safe = false);
  static Value string(std::string_view text) { return string(MarkedText{std::string(text)}); }
  static Value list(Items items, Kind kind = Kind::list);
  static Value dict(Dict entries);
  static Value method(Method bound);
  static Value object(const std::shared_ptr<Object>& target);

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_integral() const { return is(Kind::boolean) || is(Kind::integer); }
  bool is_number() const { return is_integral() || is(Kind::real); }
  bool is_indexed() const { return kind_ >= Kind::list && kind_ <= Kind::range; }
  bool has_items() const { return kind_ >= Kind::list && kind_ <= Kind::generator; }
  // Set by the safe filter. Even without autoescaping, such a string escapes what is added to it.
  bool is_safe() const { return safe_; }
  bool truthy() const;

  int64_t as_integer() const;
  double as_real() const;
  const MarkedText& as_text() const;
  const std::string& as_string() const { return as_text().text; }
  const std::string& as_digits() const;
  const Items& as_items() const;
  const Dict& as_dict() const;
  const Method& as_method() const;
  std::shared_ptr<Object> as_object() const;

  // A value whose as_items() are what a for loop would visit.
  Value iterate() const;
  size_t length() const;

  // Roughly the memory that the value holds, without its elements' own, and whether nothing else holds it.
  size_t bytes() const;
  bool is_fresh() const { return data_.use_count() == 1; }

  std::string_view type_name() const;
  // "a value of type 'list'" or "the undefined 'name'", for messages.
  std::string describe() const;

 private:
  Value(Kind kind, std::shared_ptr<const void> data, int depth = 0);
  template <class T>
  const T& data(bool fits, std::string_view wanted) const;

  Kind kind_ = Kind::undefined;
  bool safe_ = false;
  int depth_ = 0;
  int64_t number_ = 0;  // or the bits of a real
  std::shared_ptr<const void> data_;
};

// Keeps the order of insertion. Keys are strings, numbers or none.
class Dict {
 public:
  using Entry = std::pair<Value, Value>;

  void set(const Value& key, Value value);
  void set(std::string_view key, Value value) { set(Value::string(key), std::move(value)); }
  const Value* find(const Value& key) const;
  const Value* find(std::string_view key) const;

  size_t size() const { return entries_.size(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  using Key = std::tuple<Kind, int64_t, std::string_view>;  // the view is of an entry's key
  static std::optional<Key> key_of(const Value& value);
  const Value* find(const Key& key) const;

  std::vector<Entry> entries_;
  std::map<Key, size_t> index_;
};

struct Arguments {
  Items positional;
  std::vector<std::pair<std::string_view, Value>> keywords;
};

struct Builtin;

// A method that was looked up but not yet called.
struct Method {
  Value self;
  const Builtin* builtin;
};

// A namespace, macro, loop or global function. The render or the block that made it owns it.
class Object {
 public:
  virtual ~Object() = default;
  virtual std::string_view type_name() const = 0;
  virtual Value attribute(std::string_view name) { return Value::undefined(name); }
  virtual void assign(std::string_view name, const Value& value);
  virtual bool is_callable() const { return false; }
  virtual Value call(const Arguments& arguments);
};

}  // namespace quern::jinja
