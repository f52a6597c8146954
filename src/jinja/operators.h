// What Python's operators and Jinja's lookups do to values. Each pays for what it reads; the caller pays for
// what it makes.
#pragma once

#include "jinja/limits.h"
#include "jinja/value.h"

namespace quern::jinja {

bool equal(const Value& a, const Value& b, Budget& budget);
bool less(const Value& a, const Value& b, Budget& budget);

// `symbol` is one of == != < <= > >= in, or "not in".
bool compare(std::string_view symbol, const Value& a, const Value& b, Budget& budget);
// `symbol` is one of + - * / // % ** ~. Integers have 64 bits, and overflow is an error.
Value arithmetic(std::string_view symbol, const Value& a, const Value& b, Budget& budget);
Value negate(const Value& value);

// `value.name` tries methods before items, and `value[key]` the reverse. A miss is undefined.
Value attribute(const Value& value, std::string_view name);
Value subscript(const Value& value, const Value& key, Budget& budget);
// A bound that was left out is none.
Value slice(const Value& value, const Value& start, const Value& stop, const Value& step, Budget& budget);

// `value.iterate()`, paid for.
Value iterate(const Value& value, Budget& budget);

}  // namespace quern::jinja
