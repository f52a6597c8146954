#include "jinja/operators.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <compare>

#include "jinja/builtins.h"
#include "jinja/print.h"
#include "jinja/text.h"

namespace quern::jinja {
namespace {

bool is_list_or_tuple(const Value& value) { return value.is(Kind::list) || value.is(Kind::tuple); }

[[noreturn]] void reject_operands(std::string_view symbol, const Value& a, const Value& b) {
  reject("cannot apply '{}' to {} and {}", symbol, a.describe(), b.describe());
}

[[noreturn]] void reject_overflow() { reject("integers past 64 bits are not supported"); }

// UTF-8 sorts as its code points do.
std::partial_ordering order(const Value& a, const Value& b, Budget& budget) {
  budget.spend(1);
  if (a.is_integral() && b.is_integral()) return a.as_integer() <=> b.as_integer();
  if (a.is_number() && b.is_number()) return a.as_real() <=> b.as_real();
  if (a.is(Kind::string) && b.is(Kind::string)) {
    budget.spend_bytes(std::min(a.bytes(), b.bytes()));
    return a.as_string() <=> b.as_string();
  }
  if (a.kind() != b.kind() || !is_list_or_tuple(a)) reject_operands("<", a, b);
  const Items& left = a.as_items();
  const Items& right = b.as_items();
  for (size_t i = 0; i < left.size() && i < right.size(); ++i) {
    if (!equal(left[i], right[i], budget)) return order(left[i], right[i], budget);
  }
  return left.size() <=> right.size();
}

bool contains(const Value& container, const Value& item, Budget& budget) {
  if (container.is(Kind::string)) {
    budget.spend_bytes(container.bytes());
    return !find_all(container.as_string(), item.as_string(), 1).empty();
  }
  if (container.is(Kind::dict)) {
    if (item.is(Kind::list) || item.is(Kind::dict)) reject_operands("in", item, container);
    budget.spend_bytes(item.bytes());
    return container.as_dict().find(item) != nullptr;
  }
  const Value items = container.iterate();
  return std::ranges::any_of(items.as_items(), [&](const Value& each) { return equal(each, item, budget); });
}

int64_t multiply(int64_t a, int64_t b) {
  const std::optional<int64_t> product = checked_product(a, b);
  if (!product) reject_overflow();
  return *product;
}

int64_t power(int64_t base, int64_t exponent) {
  int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = multiply(result, base);
    if (exponent > 1) base = multiply(base, base);
  }
  return result;
}

// Python's quotients round down, so a remainder has the sign of the divisor.
int64_t integer_arithmetic(std::string_view symbol, int64_t a, int64_t b) {
  if (symbol == "*") return multiply(a, b);
  if (symbol == "**") return power(a, b);
  if (symbol == "+" || symbol == "-") {
    int64_t sum = 0;
    if (symbol == "+" ? __builtin_add_overflow(a, b, &sum) : __builtin_sub_overflow(a, b, &sum)) {
      reject_overflow();
    }
    return sum;
  }
  if (b == -1) return symbol == "%" ? 0 : multiply(a, -1);
  const bool adjust = a % b != 0 && (a < 0) != (b < 0);
  return symbol == "%" ? a % b + (adjust ? b : 0) : a / b - (adjust ? 1 : 0);
}

double real_arithmetic(std::string_view symbol, double a, double b) {
  if (symbol == "+") return a + b;
  if (symbol == "-") return a - b;
  if (symbol == "*") return a * b;
  if (symbol == "/") return a / b;
  if (symbol == "**") {
    if (!std::isfinite(std::pow(a, b))) reject("{} ** {} is not a finite real number", a, b);
    return std::pow(a, b);
  }
  double remainder = std::fmod(a, b);
  if (remainder != 0 && (remainder < 0) != (b < 0)) remainder += b;
  if (symbol == "%") return std::copysign(remainder, b);
  return std::copysign(std::round((a - remainder) / b), a / b);
}

Value concatenate(const Value& a, const Value& b) {
  if (a.has_items()) {
    Items items = a.as_items();
    items.insert(items.end(), b.as_items().begin(), b.as_items().end());
    return Value::list(std::move(items), a.kind());
  }
  const bool safe = a.is_safe() || b.is_safe();
  MarkedText out;
  for (const Value* part : {&a, &b}) {
    if (safe && !part->is_safe()) {
      append(out, escape_html(part->as_text()));
    } else {
      append(out, part->as_text());
    }
  }
  return Value::string(std::move(out), safe);
}

Value repeat(const Value& value, int64_t count) {
  if (count < 0 || !value.truthy()) count = 0;
  if (value.is(Kind::string)) {
    if (count > 0 && value.bytes() > max_text_bytes / count) {
      reject("a repeated string passes the limit of {} bytes", with_commas(max_text_bytes));
    }
    MarkedText out;
    for (int bit = std::bit_width(static_cast<uint64_t>(count)); bit-- > 0;) {
      append(out, MarkedText(out));
      if ((count >> bit) % 2 == 1) append(out, value.as_text());
    }
    return Value::string(std::move(out), value.is_safe());
  }
  if (count > 0 && value.length() > max_items / count) {
    reject("a repeated list passes the limit of {} items", with_commas(max_items));
  }
  Items items;
  for (int64_t i = 0; i < count; ++i)
    items.insert(items.end(), value.as_items().begin(), value.as_items().end());
  return Value::list(std::move(items), value.kind());
}

// The positions start, start + step, ... that a slice takes.
struct Stride {
  int64_t start;
  int64_t step;
  int64_t count;
};

Stride stride_of(int64_t size, const Value& start, const Value& stop, const Value& step) {
  const int64_t by = step.is(Kind::none) ? 1 : std::clamp(step.as_integer(), -size - 1, size + 1);
  if (by == 0) reject("the step of a slice is zero");
  const int64_t low = by > 0 ? 0 : -1;
  const int64_t high = low + size;
  const auto bound = [&](const Value& given, int64_t otherwise) {
    if (given.is(Kind::none)) return otherwise;
    return std::clamp(given.as_integer() + (given.as_integer() < 0 ? size : 0), low, high);
  };
  const int64_t first = bound(start, by > 0 ? low : high);
  const int64_t last = bound(stop, by > 0 ? high : low);
  const int64_t span = by > 0 ? last - first : first - last;
  return {first, by, span > 0 ? divide_up(span, std::abs(by)) : 0};
}

Value take_characters(const Value& value, Stride stride) {
  const std::string& text = value.as_string();
  size_t offset = 0;
  int64_t position = 0;
  const auto seek = [&](int64_t target) {
    for (; position < target; ++position) offset = character_at(text, offset).end;
    for (; position > target; --position) offset = character_before(text, offset).begin;
    return offset;
  };
  const int64_t run = stride.step == 1 ? stride.count : 1;
  MarkedText out;
  for (int64_t i = 0; i < stride.count; i += run) {
    const size_t begin = seek(stride.start + i * stride.step);
    append(out, value.as_text(), begin, seek(position + run));
  }
  return Value::string(std::move(out), value.is_safe());
}

}  // namespace

bool equal(const Value& a, const Value& b, Budget& budget) {
  if ((a.is_number() && b.is_number()) || (a.is(Kind::string) && b.is(Kind::string))) {
    return std::is_eq(order(a, b, budget));
  }
  budget.spend(1);
  if (a.kind() != b.kind()) return false;
  if (a.is(Kind::undefined) || a.is(Kind::none)) return true;
  if (a.is(Kind::object)) return a.as_object() == b.as_object();
  if (a.is_indexed()) {
    return std::ranges::equal(a.as_items(), b.as_items(),
                              [&](const Value& x, const Value& y) { return equal(x, y, budget); });
  }
  if (!a.is(Kind::dict)) reject_operands("==", a, b);
  return a.length() == b.length() && std::ranges::all_of(a.as_dict(), [&](const Dict::Entry& entry) {
           budget.spend_bytes(entry.first.bytes());
           const Value* other = b.as_dict().find(entry.first);
           return other != nullptr && equal(entry.second, *other, budget);
         });
}

bool less(const Value& a, const Value& b, Budget& budget) { return std::is_lt(order(a, b, budget)); }

bool compare(std::string_view symbol, const Value& a, const Value& b, Budget& budget) {
  if (symbol == "==" || symbol == "!=") return equal(a, b, budget) == (symbol == "==");
  if (symbol.ends_with("in")) return contains(b, a, budget) == (symbol == "in");
  const std::partial_ordering result = order(a, b, budget);
  if (std::is_eq(result)) return symbol.ends_with('=');
  return symbol.starts_with('<') ? std::is_lt(result) : std::is_gt(result);
}

Value arithmetic(std::string_view symbol, const Value& a, const Value& b, Budget& budget) {
  if (symbol == "~") {
    MarkedText out = to_text(a);
    append_str(out, b);
    return Value::string(std::move(out));
  }
  if (a.is_number() && b.is_number()) {
    if ((symbol.starts_with('/') || symbol == "%") && !b.truthy()) reject("division by zero");
    if (a.is_integral() && b.is_integral() && symbol != "/" && (symbol != "**" || b.as_integer() >= 0)) {
      return Value::integer(integer_arithmetic(symbol, a.as_integer(), b.as_integer()));
    }
    return Value::real(real_arithmetic(symbol, a.as_real(), b.as_real()));
  }
  const auto joinable = [](const Value& value) { return value.is(Kind::string) || is_list_or_tuple(value); };
  if (symbol == "+" && joinable(a) && a.kind() == b.kind()) return concatenate(a, b);
  if (symbol == "*" && joinable(a) && b.is_integral()) return repeat(a, b.as_integer());
  if (symbol == "*" && joinable(b) && a.is_integral()) return repeat(b, a.as_integer());
  if (symbol != "%" || !a.is(Kind::string) || a.is_safe()) reject_operands(symbol, a, b);
  budget.spend(a.bytes());
  return Value::string(format_percent(a.as_text(), b.is(Kind::tuple) ? b.as_items() : Items{b}));
}

Value negate(const Value& value) {
  return value.is_integral() ? Value::integer(multiply(value.as_integer(), -1))
                             : Value::real(-value.as_real());
}

Value attribute(const Value& value, std::string_view name) {
  if (value.is(Kind::undefined)) reject("cannot read '{}' of {}", name, value.describe());
  if (value.is(Kind::object)) return value.as_object()->attribute(name);
  if (const Builtin* method = find_method(value.kind(), name)) return Value::method({value, method});
  const Value* item = value.is(Kind::dict) ? value.as_dict().find(name) : nullptr;
  return item != nullptr ? *item : Value::undefined(name);
}

Value subscript(const Value& value, const Value& key, Budget& budget) {
  budget.spend_bytes(key.bytes());
  if (const Value* item = value.is(Kind::dict) ? value.as_dict().find(key) : nullptr) return *item;
  if (key.is(Kind::string)) return attribute(value, key.as_string());
  if (value.is(Kind::undefined)) reject("cannot read an item of {}", value.describe());
  if (!key.is_integral() || !(value.is_indexed() || value.is(Kind::string))) return {};
  if (value.is(Kind::string)) budget.spend_bytes(value.bytes());
  const auto size = static_cast<int64_t>(value.length());
  const int64_t index = key.as_integer() + (key.as_integer() < 0 ? size : 0);
  if (index < 0 || index >= size) return Value::undefined(fmt::format("[{}]", key.as_integer()));
  return value.is(Kind::string) ? take_characters(value, {index, 1, 1}) : value.as_items()[index];
}

Value slice(const Value& value, const Value& start, const Value& stop, const Value& step, Budget& budget) {
  if (!value.is_indexed() && !value.is(Kind::string)) reject("cannot slice {}", value.describe());
  const Stride stride = stride_of(static_cast<int64_t>(value.length()), start, stop, step);
  if (value.is(Kind::string)) {
    budget.spend_bytes(value.bytes());
    if (stride.step != 1) budget.spend(stride.count);
    return take_characters(value, stride);
  }
  Items items;
  for (int64_t i = 0; i < stride.count; ++i)
    items.push_back(value.as_items()[stride.start + i * stride.step]);
  return Value::list(std::move(items), value.kind());
}

Value iterate(const Value& value, Budget& budget) {
  Value items = value.iterate();
  budget.spend(items.as_items().size() * (value.is(Kind::string) ? 8 : 1));
  return items;
}

}  // namespace quern::jinja
