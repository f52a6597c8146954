// What may follow `|`.
#include <algorithm>
#include <cmath>
#include <set>

#include "base/numbers.h"
#include "jinja/builtins.h"
#include "jinja/operators.h"
#include "jinja/print.h"
#include "jinja/text.h"

namespace quern::jinja {
namespace {

// Strings

// Any value as a string. Printing a list can cost far more than what a filter keeps of it.
Value printed(const Call& call, const Value& value) {
  return value.is(Kind::string) ? value : call.context.pay_for(Value::string(to_text(value)));
}

Value keep_safety(const Call& call, MarkedText text) {
  return Value::string(std::move(text), call.self.is_safe());
}

Value stringify(const Call& call) { return printed(call, call.self); }

Value trim(const Call& call) {
  return keep_safety(call, strip(stringify(call).as_text(), Side::both, call.optional_text(0)));
}

Value escape(const Call& call) {
  return call.self.is_safe() ? call.self : Value::string(escape_html(to_text(call.self)), true);
}

template <Case wanted>
Value case_filter(const Call& call) {
  const MarkedText text = to_text(call.self);
  call.context.budget.spend(text.text.size());
  return Value::string(change_case(text, wanted), call.self.is_safe() && wanted != Case::jinja_title);
}

Value replace_filter(const Call& call) {
  return Value::string(replace(stringify(call).as_text(), printed(call, call.required(0)).as_string(),
                               printed(call, call.required(1)).as_text(), call.limit(2)));
}

Value format(const Call& call) {
  if (!call.arguments.keywords.empty()) reject("keyword arguments of 'format' are not supported");
  return arithmetic("%", stringify(call), Value::list(call.arguments.positional, Kind::tuple),
                    call.context.budget);
}

// Either the text itself or a number of spaces.
MarkedText indentation(const Value& width, Context& context) {
  if (width.is(Kind::string)) return width.as_text();
  return context.pay_for(arithmetic("*", Value::string(" "), width, context.budget)).as_text();
}

Value indent(const Call& call) {
  const MarkedText prefix = indentation(call.optional(0, Value::integer(4)), call.context);
  MarkedText text = call.self.as_text();
  append(text, "\n");
  MarkedText out;
  for (const auto [begin, end] : split_lines(text.text, false)) {
    if (begin > 0) append(out, "\n");
    if (begin == 0 ? call.flag(1) : end > begin || call.flag(2)) append(out, prefix);
    append(out, text, begin, end);
  }
  return keep_safety(call, std::move(out));
}

Value tojson(const Call& call) {
  JsonStyle style{.ascii = call.flag(0), .sort_keys = call.flag(3)};
  if (call.has(1)) {
    style.indent = indentation(call.required(1), call.context);
    style.item_separator = {","};
  }
  if (call.has(2)) {
    const Items& separators = call.required(2).as_items();
    if (separators.size() != 2) reject("'tojson' needs two separators");
    style.item_separator = separators[0].as_text();
    style.key_separator = separators[1].as_text();
    call.context.budget.spend_bytes(separators[0].bytes() + separators[1].bytes());
  }
  return Value::string(to_json(call.self, style, call.context.budget));
}

// Numbers

template <class Number>
std::optional<Number> read_number(std::string_view text) {
  text = text.substr(0, skip_space_back(text));
  text.remove_prefix(skip_space(text, 0));
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  Number number{};
  const auto [end, error] = parse_number(text, number);
  if (end != text.data() + text.size() || error == std::errc::invalid_argument) return std::nullopt;
  if (error != std::errc()) reject("numbers past 64 bits are not supported");
  return number;
}

std::optional<double> real_of(const Value& value) {
  if (value.is(Kind::string)) return read_number<double>(value.as_string());
  if (value.is(Kind::none) || value.is(Kind::dict) || value.has_items()) return std::nullopt;
  return value.as_real();
}

Value to_float(const Call& call) {
  const std::optional<double> real = real_of(call.self);
  return real ? Value::real(*real) : call.optional(0, Value::real(0));
}

Value to_int(const Call& call) {
  if (call.self.is_integral()) return Value::integer(call.self.as_integer());
  if (call.self.is(Kind::string)) {
    if (const auto exact = read_number<int64_t>(call.self.as_string())) return Value::integer(*exact);
  }
  const std::optional<double> real = real_of(call.self);
  if (!real || !std::isfinite(*real)) return call.optional(0, Value::integer(0));
  if (std::abs(*real) >= 0x1p63) reject("integers past 64 bits are not supported");
  return Value::integer(static_cast<int64_t>(*real));
}

Value absolute(const Call& call) {
  if (!call.self.is_integral()) return Value::real(std::abs(call.self.as_real()));
  return call.self.as_integer() < 0 ? negate(call.self) : to_int(call);
}

Value round_filter(const Call& call) {
  const int64_t digits = call.optional(0, Value::integer(0)).as_integer();
  const std::string method = call.optional(1, Value::string("common")).as_string();
  if (digits < 0 || digits > 15) reject("'round' supports a precision from 0 to 15");
  if (method == "common") {
    if (call.self.is_integral()) return to_int(call);
    if (std::abs(call.self.as_real()) >= 0x1p52) return call.self;  // whole already, and slow to print
    // Printing rounds the exact binary value, as Python does; scaling would round twice.
    return Value::real(
        read_number<double>(fmt::format("{:.{}f}", call.self.as_real(), digits)).value_or(NAN));
  }
  if (method != "ceil" && method != "floor") reject("the method of 'round' is not common, ceil or floor");
  const double scale = std::pow(10.0, digits);
  const double scaled = call.self.as_real() * scale;
  return Value::real((method == "ceil" ? std::ceil(scaled) : std::floor(scaled)) / scale + 0.0);  // never -0
}

// Sequences

Value generator(Items items) { return Value::list(std::move(items), Kind::generator); }

// Each item's attribute at a path such as "function.name" or "0", or the items themselves if the path is
// none.
Items pluck(const Call& call, Items items, const Value& path, const Value& otherwise = Value::none()) {
  if (path.is(Kind::none)) return items;
  Budget& budget = call.context.budget;
  const auto step = [&](const Value& key) {
    budget.spend(1 + items.size());
    for (Value& item : items) {
      item = subscript(item, key, budget);
      if (item.is(Kind::undefined) && !otherwise.is(Kind::none)) item = otherwise;
    }
  };
  if (!path.is(Kind::string)) {
    step(path);
    return items;
  }
  const std::string_view text = path.as_string();
  for (size_t begin = 0, end = 0; end < text.size(); begin = end + 1) {
    end = std::min(text.find('.', begin), text.size());
    const std::string_view part = text.substr(begin, end - begin);
    const std::optional<int64_t> index = read_number<int64_t>(part);
    step(index && *index >= 0 ? Value::integer(*index) : Value::string(part));
  }
  return items;
}

Items sort_keys(const Call& call, const Items& items, const Value& path, bool case_sensitive) {
  Items keys = pluck(call, items, path);
  for (Value& key : keys) {
    if (!case_sensitive && key.is(Kind::string)) key = apply_filter("lower", key, {}, call.context);
  }
  return keys;
}

Value sorted(const Call& call, const Items& items, const Items& keys, bool reverse) {
  const auto before = [&](size_t a, size_t b) {
    return less(keys[reverse ? b : a], keys[reverse ? a : b], call.context.budget);
  };
  // A multiset keeps ties in order, and stays in bounds even when NaN makes the order inconsistent.
  std::multiset<size_t, decltype(before)> order(before);
  for (size_t i = 0; i < items.size(); ++i) order.insert(i);
  Items result;
  for (const size_t index : order) result.push_back(items[index]);
  return Value::list(std::move(result));
}

Value sort(const Call& call) {
  const Value path = call.optional(2, Value::none());
  if (path.is(Kind::string) && path.as_string().find(',') != std::string::npos) {
    reject("sorting by several attributes is not supported");
  }
  const Items items = call.items();
  Items keys = sort_keys(call, items, path, call.flag(1));
  for (Value& key : keys) key = Value::list({key});  // as in Jinja, so that equal keys need no order
  return sorted(call, items, keys, call.flag(0));
}

Value dictsort(const Call& call) {
  const std::string by = call.optional(1, Value::string("key")).as_string();
  if (by != "key" && by != "value") reject("'dictsort' sorts by 'key' or by 'value'");
  const Items pairs = pairs_of(call.self.as_dict());
  return sorted(call, pairs, sort_keys(call, pairs, Value::integer(by == "key" ? 0 : 1), call.flag(0)),
                call.flag(2));
}

template <bool largest>
Value extreme(const Call& call) {
  const Items items = call.items();
  const Items keys = sort_keys(call, items, call.optional(1, Value::none()), call.flag(0));
  size_t best = 0;
  for (size_t i = 1; i < keys.size(); ++i) {
    if (less(keys[largest ? best : i], keys[largest ? i : best], call.context.budget)) best = i;
  }
  return items.empty() ? Value() : items[best];
}

Value unique(const Call& call) {
  const Items items = call.items();
  const Items keys = sort_keys(call, items, call.optional(1, Value::none()), call.flag(0));
  Dict seen;
  Items result;
  for (size_t i = 0; i < items.size(); ++i) {
    call.context.budget.spend_bytes(sizeof(Dict::Entry) + keys[i].bytes());
    seen.set(keys[i], {});
    if (seen.size() > result.size()) result.push_back(items[i]);
  }
  return generator(std::move(result));
}

Value sum(const Call& call) {
  Value total = call.optional(1, Value::integer(0));
  for (const Value& item : pluck(call, call.items(), call.optional(0, Value::none()))) {
    total = call.context.pay_for(arithmetic("+", total, item, call.context.budget));
  }
  return total;
}

Value join_filter(const Call& call) {
  return join(pluck(call, call.items(), call.optional(1, Value::none())),
              printed(call, call.optional(0, {})).as_text());
}

template <int index>
Value end_item(const Call& call) {
  if (index < 0 && call.self.is(Kind::generator))
    reject("a generator has no last item: make it a list first");
  const bool indexed = call.self.is_indexed() || call.self.is(Kind::string);
  return subscript(indexed ? call.self : Value::list(call.items()), Value::integer(index),
                   call.context.budget);
}

Value reverse(const Call& call) {
  if (call.self.is(Kind::string)) {
    return slice(call.self, Value::none(), Value::none(), Value::integer(-1), call.context.budget);
  }
  Items items = call.items();
  std::ranges::reverse(items);
  return Value::list(std::move(items), call.self.is(Kind::generator) ? Kind::list : Kind::generator);
}

// The name of the filter or test at position `index`, and the arguments that follow it.
std::pair<std::string_view, Arguments> delegate(const Call& call, size_t index) {
  const Items& given = call.arguments.positional;
  if (given.size() <= index) reject("'{}' needs more arguments", call.builtin.name);
  return {given[index].as_string(),
          {{given.begin() + static_cast<ptrdiff_t>(index) + 1, given.end()}, call.arguments.keywords}};
}

constexpr Builtin map_attribute = {
    "map", {"attribute", "default"}, [](const Call& call) {
      return generator(pluck(call, call.items(), call.required(0), call.optional(1, Value::none())));
    }};

Value map(const Call& call) {
  if (!call.self.truthy()) return generator({});
  if (call.arguments.positional.empty())
    return invoke(map_attribute, call.self, call.arguments, call.context);
  const auto [filter, arguments] = delegate(call, 0);
  Items items = call.items();
  for (Value& item : items) item = apply_filter(filter, item, arguments, call.context);
  return generator(std::move(items));
}

template <bool wanted, bool by_attribute>
Value select(const Call& call) {
  if (!call.self.truthy()) return generator({});
  const Items& given = call.arguments.positional;
  if (by_attribute && given.empty()) reject("'{}' needs the name of an attribute", call.builtin.name);
  const Items items = call.items();
  Items verdicts = pluck(call, items, by_attribute ? given[0] : Value::none());
  if (const size_t index = by_attribute ? 1 : 0; given.size() > index) {
    const auto [test, arguments] = delegate(call, index);
    for (Value& verdict : verdicts)
      verdict = Value::boolean(apply_test(test, verdict, arguments, call.context));
  }
  Items result;
  for (size_t i = 0; i < items.size(); ++i) {
    if (verdicts[i].truthy() == wanted) result.push_back(items[i]);
  }
  return generator(std::move(result));
}

Value items_filter(const Call& call) {
  return generator(call.self.is(Kind::undefined) ? Items() : pairs_of(call.self.as_dict()));
}

Value length(const Call& call) { return Value::integer(static_cast<int64_t>(call.self.length())); }

Value default_filter(const Call& call) {
  const bool missing = call.self.is(Kind::undefined) || (call.flag(1) && !call.self.truthy());
  return missing ? call.optional(0, Value::string("")) : call.self;
}

constexpr Builtin filters[] = {
    {"length", {}, length},
    {"count", {}, length},
    {"default", {"default_value", "boolean"}, default_filter},
    {"d", {"default_value", "boolean"}, default_filter},
    {"string", {}, stringify},
    {"trim", {"chars"}, trim},
    {"tojson", {"ensure_ascii", "indent", "separators", "sort_keys"}, tojson},
    {"safe", {}, [](const Call& call) { return Value::string(to_text(call.self), true); }},
    {"escape", {}, escape},
    {"e", {}, escape},
    {"lower", {}, case_filter<Case::lower>},
    {"upper", {}, case_filter<Case::upper>},
    {"capitalize", {}, case_filter<Case::capitalized>},
    {"title", {}, case_filter<Case::jinja_title>},
    {"replace", {"old", "new", "count"}, replace_filter},
    {"format", {"*"}, format},
    {"indent", {"width", "first", "blank"}, indent},
    {"int", {"default"}, to_int},
    {"float", {"default"}, to_float},
    {"abs", {}, absolute},
    {"round", {"precision", "method"}, round_filter},
    {"list", {}, [](const Call& call) { return Value::list(call.items()); }},
    {"items", {}, items_filter},
    {"first", {}, end_item<0>},
    {"last", {}, end_item<-1>},
    {"reverse", {}, reverse},
    {"join", {"d", "attribute"}, join_filter},
    {"sum", {"attribute", "start"}, sum},
    {"sort", {"reverse", "case_sensitive", "attribute"}, sort},
    {"dictsort", {"case_sensitive", "by", "reverse"}, dictsort},
    {"min", {"case_sensitive", "attribute"}, extreme<false>},
    {"max", {"case_sensitive", "attribute"}, extreme<true>},
    {"unique", {"case_sensitive", "attribute"}, unique},
    {"map", {"*"}, map},
    {"select", {"*"}, select<true, false>},
    {"reject", {"*"}, select<false, false>},
    {"selectattr", {"*"}, select<true, true>},
    {"rejectattr", {"*"}, select<false, true>},
};

}  // namespace

const Builtin* find_filter(std::string_view name) { return find_builtin(filters, name); }

}  // namespace quern::jinja
