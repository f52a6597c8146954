// Filters, tests, methods and global functions: one table each, with one calling convention.
#pragma once

#include <array>
#include <span>

#include "jinja/limits.h"
#include "jinja/value.h"

namespace quern::jinja {

// What one render owns.
struct Context {
  Budget budget;
  std::vector<std::shared_ptr<Object>> objects;

  // The object lives to the end of the render.
  Value keep(std::shared_ptr<Object> object);
  // Pays for a value if it was just made.
  Value pay_for(Value value);
};

struct Call;

struct Builtin {
  static constexpr size_t max_parameters = 4;

  std::string_view name;
  std::array<std::string_view, max_parameters> parameters;  // {"*"} takes anything, in Call::arguments
  Value (*run)(const Call&);
};

// A call in progress. Arguments are numbered as the builtin's parameters, whether given by position or by
// name.
struct Call {
  Context& context;
  const Builtin& builtin;
  const Value& self;
  const Arguments& arguments;
  std::array<const Value*, Builtin::max_parameters> bound{};

  const Value& required(size_t index) const;
  Value optional(size_t index, const Value& otherwise) const {
    return bound[index] ? *bound[index] : otherwise;
  }
  bool has(size_t index) const { return bound[index] != nullptr && !bound[index]->is(Kind::none); }
  bool flag(size_t index) const { return has(index) && bound[index]->truthy(); }
  const MarkedText* optional_text(size_t index) const {
    return has(index) ? &bound[index]->as_text() : nullptr;
  }
  // A count that is unlimited when absent or negative.
  size_t limit(size_t index) const;
  // What a loop over `self` would visit.
  Items items() const;
};

Value invoke(const Builtin& builtin, const Value& self, const Arguments& arguments, Context& context);
Value apply_filter(std::string_view name, const Value& self, const Arguments& arguments, Context& context);
bool apply_test(std::string_view name, const Value& self, const Arguments& arguments, Context& context);

// These give null for a name that is unknown.
const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name);
const Builtin* find_filter(std::string_view name);
const Builtin* find_test(std::string_view name);
const Builtin* find_method(Kind kind, std::string_view name);

// range, dict, namespace, raise_exception and strftime_now.
Dict make_globals(Context& context);

// Shared by filters and methods of the same name.
Value join(const Items& items, const MarkedText& separator);
Items pairs_of(const Dict& dict);

}  // namespace quern::jinja
