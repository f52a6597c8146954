// The methods of Python's strings, dicts and lists that leave them unchanged.
#include <algorithm>

#include "jinja/builtins.h"
#include "jinja/operators.h"
#include "jinja/print.h"
#include "jinja/text.h"

namespace quern::jinja {
namespace {

using Ranges = std::vector<MarkedText::Range>;

// A safe string's methods escape their arguments, which no chat template can want.
const MarkedText& text_of(const Call& call) {
  if (call.self.is_safe()) reject("'{}' is not supported on the result of 'safe'", call.builtin.name);
  return call.self.as_text();
}

Value pieces(const Call& call, const Ranges& ranges) {
  call.context.budget.spend(ranges.size() * 4);
  Items items;
  for (const auto [begin, end] : ranges) items.push_back(Value::string(substring(text_of(call), begin, end)));
  return Value::list(std::move(items));
}

Ranges words_of(std::string_view text) {
  Ranges words;
  for (size_t at = skip_space(text, 0); at < text.size(); at = skip_space(text, at)) {
    if (words.size() == max_items) reject("a string has over {} words", with_commas(max_items));
    const size_t begin = at;
    while (at < text.size() && !is_space(character_at(text, at).code)) at = character_at(text, at).end;
    words.push_back({begin, at});
  }
  return words;
}

// What is left after `limit` cuts keeps its space, at the far end too.
Ranges split_at_space(std::string_view text, size_t limit, Side from) {
  Ranges words = words_of(text);
  if (words.size() <= limit) return words;
  if (from == Side::left) {
    words.resize(limit + 1);
    words.back().end = text.size();
  } else {
    words.erase(words.begin(), words.end() - static_cast<ptrdiff_t>(limit) - 1);
    words.front().begin = 0;
  }
  return words;
}

template <Side from>
Value split(const Call& call) {
  const std::string& text = text_of(call).text;
  if (!call.has(0)) return pieces(call, split_at_space(text, call.limit(1), from));
  const std::string& separator = call.required(0).as_string();
  if (separator.empty()) reject("the separator of '{}' is empty", call.builtin.name);
  Ranges ranges{{0, text.size()}};
  for (const size_t match :
       (from == Side::left ? find_all : find_all_from_end)(text, separator, call.limit(1))) {
    ranges.back().end = match;
    ranges.push_back({match + separator.size(), text.size()});
  }
  return pieces(call, ranges);
}

Value lines(const Call& call) { return pieces(call, split_lines(text_of(call).text, call.flag(0))); }

template <Side side>
Value strip_method(const Call& call) {
  return Value::string(strip(text_of(call), side, call.optional_text(0)));
}

template <Case wanted>
Value case_method(const Call& call) {
  call.context.budget.spend(call.self.bytes());
  return Value::string(change_case(text_of(call), wanted));
}

template <Side side>
bool has_affix(const Call& call, const Value& affix) {
  call.context.budget.spend_bytes(sizeof affix + affix.bytes());
  const std::string& text = call.self.as_string();
  return side == Side::left ? text.starts_with(affix.as_string()) : text.ends_with(affix.as_string());
}

template <Side side>
Value has_any_affix(const Call& call) {
  const Value& affix = call.required(0);
  if (!affix.is(Kind::tuple)) return Value::boolean(has_affix<side>(call, affix));
  return Value::boolean(
      std::ranges::any_of(affix.as_items(), [&](const Value& each) { return has_affix<side>(call, each); }));
}

template <Side side>
Value remove_affix(const Call& call) {
  const MarkedText& text = text_of(call);
  if (!has_affix<side>(call, call.required(0))) return call.self;
  const size_t size = call.required(0).as_string().size();
  return Value::string(side == Side::left ? substring(text, size)
                                          : substring(text, 0, text.text.size() - size));
}

template <Side from>
Value find(const Call& call) {
  const std::string_view text = call.self.as_string();
  const std::string& needle = call.required(0).as_string();
  if (needle.empty()) return Value::integer(from == Side::left ? 0 : count_characters(text));
  const auto matches = (from == Side::left ? find_all : find_all_from_end)(text, needle, 1);
  return Value::integer(matches.empty() ? -1
                                        : static_cast<int64_t>(count_characters(text.substr(0, matches[0]))));
}

Value string_index(const Call& call) {
  Value index = find<Side::left>(call);
  if (index.as_integer() < 0) reject("'index' did not find its substring");
  return index;
}

Value string_count(const Call& call) {
  return Value::integer(std::ssize(find_all(call.self.as_string(), call.required(0).as_string(), unlimited)));
}

template <bool (*predicate)(int32_t)>
Value all_characters(const Call& call) {
  const std::string& text = call.self.as_string();
  size_t at = 0;
  while (at < text.size() && predicate(character_at(text, at).code)) at = character_at(text, at).end;
  return Value::boolean(!text.empty() && at == text.size());
}

template <Case wanted>
Value has_case_method(const Call& call) {
  return Value::boolean(has_case(call.self.as_string(), wanted));
}

Value replace_method(const Call& call) {
  return Value::string(
      replace(text_of(call), call.required(0).as_string(), call.required(1).as_text(), call.limit(2)));
}

Value join_method(const Call& call) {
  const Value parts = iterate(call.required(0), call.context.budget);
  for (const Value& part : parts.as_items()) {
    if (!part.is(Kind::string)) reject("'join' needs strings but found {}", part.describe());
  }
  return join(parts.as_items(), text_of(call));
}

Value format_method(const Call& call) {
  call.context.budget.spend(call.self.bytes());
  call.context.budget.spend_bytes(call.self.bytes() * call.arguments.keywords.size());
  return Value::string(format_braces(text_of(call), call.arguments));
}

constexpr Builtin string_methods[] = {
    {"split", {"sep", "maxsplit"}, split<Side::left>},
    {"rsplit", {"sep", "maxsplit"}, split<Side::right>},
    {"splitlines", {"keepends"}, lines},
    {"strip", {"chars"}, strip_method<Side::both>},
    {"lstrip", {"chars"}, strip_method<Side::left>},
    {"rstrip", {"chars"}, strip_method<Side::right>},
    {"startswith", {"prefix"}, has_any_affix<Side::left>},
    {"endswith", {"suffix"}, has_any_affix<Side::right>},
    {"removeprefix", {"prefix"}, remove_affix<Side::left>},
    {"removesuffix", {"suffix"}, remove_affix<Side::right>},
    {"find", {"sub"}, find<Side::left>},
    {"rfind", {"sub"}, find<Side::right>},
    {"index", {"sub"}, string_index},
    {"count", {"sub"}, string_count},
    {"replace", {"old", "new", "count"}, replace_method},
    {"join", {"iterable"}, join_method},
    {"format", {"*"}, format_method},
    {"lower", {}, case_method<Case::lower>},
    {"upper", {}, case_method<Case::upper>},
    {"capitalize", {}, case_method<Case::capitalized>},
    {"title", {}, case_method<Case::python_title>},
    {"islower", {}, has_case_method<Case::lower>},
    {"isupper", {}, has_case_method<Case::upper>},
    {"isalpha", {}, all_characters<is_letter>},
    {"isdigit", {}, all_characters<is_digit>},
    {"isspace", {}, all_characters<is_space>},
};

Value get(const Call& call) {
  const Value* value = call.self.as_dict().find(call.required(0));
  return value != nullptr ? *value : call.optional(1, Value::none());
}

Value values(const Call& call) {
  Items items;
  for (const auto& [key, value] : call.self.as_dict()) items.push_back(value);
  return Value::list(std::move(items), Kind::dict_values);
}

Value itself(const Call& call) { return call.self; }

constexpr Builtin dict_methods[] = {
    {"get", {"key", "default"}, get},
    {"items",
     {},
     [](const Call& call) { return Value::list(pairs_of(call.self.as_dict()), Kind::dict_items); }},
    {"keys", {}, [](const Call& call) { return Value::list(call.items(), Kind::dict_keys); }},
    {"values", {}, values},
    {"copy", {}, itself},
};

auto equals_argument(const Call& call) {
  return [&call](const Value& item) { return equal(item, call.required(0), call.context.budget); };
}

Value list_index(const Call& call) {
  const Items& items = call.self.as_items();
  const auto found = std::ranges::find_if(items, equals_argument(call));
  if (found == items.end()) reject("'index' did not find its item");
  return Value::integer(found - items.begin());
}

Value list_count(const Call& call) {
  return Value::integer(std::ranges::count_if(call.self.as_items(), equals_argument(call)));
}

constexpr Builtin list_methods[] = {
    {"index", {"value"}, list_index},
    {"count", {"value"}, list_count},
    {"copy", {}, itself},
};

}  // namespace

const Builtin* find_method(Kind kind, std::string_view name) {
  if (kind == Kind::string) return find_builtin(string_methods, name);
  if (kind == Kind::dict) return find_builtin(dict_methods, name);
  return kind == Kind::list || kind == Kind::tuple ? find_builtin(list_methods, name) : nullptr;
}

}  // namespace quern::jinja
