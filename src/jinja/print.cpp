#include "jinja/print.h"

#include <charconv>
#include <cmath>
#include <set>

#include "jinja/operators.h"
#include "jinja/text.h"

namespace quern::jinja {
namespace {

// fmt picks the same digits as Python, and moves to an exponent at the same sizes.
std::string real_repr(double value) {
  if (std::isnan(value)) return "nan";
  const std::string text = fmt::format("{}", value);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

// The escapes that Python and JSON share.
std::optional<std::string> short_escape(int32_t code, char quote) {
  if (code == quote || code == '\\') return std::string{'\\', static_cast<char>(code)};
  if (code == '\n') return "\\n";
  if (code == '\r') return "\\r";
  if (code == '\t') return "\\t";
  return std::nullopt;
}

void append_string_repr(MarkedText& out, const MarkedText& text) {
  const auto has = [&](char c) { return text.text.find(c) != std::string::npos; };
  const std::string_view quote = has('\'') && !has('"') ? "\"" : "'";
  append(out, quote);
  append_replaced(out, text, [&](Character c) -> std::optional<std::string> {
    if (auto escape = short_escape(c.code, quote[0])) return escape;
    if (is_printable(c.code)) return std::nullopt;
    if (c.code < 0x100) return fmt::format("\\x{:02x}", c.code);
    return c.code < 0x10000 ? fmt::format("\\u{:04x}", c.code) : fmt::format("\\U{:08x}", c.code);
  });
  append(out, quote);
}

void append_repr(MarkedText& out, const Value& value);

void append_items_repr(MarkedText& out, const Items& items, std::string_view open, std::string_view close) {
  append(out, open);
  for (const Value& item : items) {
    if (&item != items.data()) append(out, ", ");
    append_repr(out, item);
  }
  append(out, close);
}

void append_dict_repr(MarkedText& out, const Dict& dict) {
  append(out, "{");
  std::string_view separator;
  for (const auto& [key, value] : dict) {
    append(out, std::exchange(separator, ", "));
    append_repr(out, key);
    append(out, ": ");
    append_repr(out, value);
  }
  append(out, "}");
}

void append_repr(MarkedText& out, const Value& value) {
  switch (value.kind()) {
    case Kind::undefined: return append(out, "Undefined");
    case Kind::none: return append(out, "None");
    case Kind::boolean: return append(out, value.truthy() ? "True" : "False");
    case Kind::integer: return append(out, std::to_string(value.as_integer()));
    case Kind::real: return append(out, real_repr(value.as_real()));
    case Kind::big_integer: return append(out, value.as_digits());
    case Kind::string:
      append(out, value.is_safe() ? "Markup(" : "");
      append_string_repr(out, value.as_text());
      return append(out, value.is_safe() ? ")" : "");
    case Kind::list: return append_items_repr(out, value.as_items(), "[", "]");
    case Kind::tuple: return append_items_repr(out, value.as_items(), "(", value.length() == 1 ? ",)" : ")");
    case Kind::dict_keys:
    case Kind::dict_values:
    case Kind::dict_items:
      append(out, value.type_name());
      return append_items_repr(out, value.as_items(), "([", "])");
    case Kind::dict: return append_dict_repr(out, value.as_dict());
    default: reject("printing {} is not supported", value.describe());
  }
}

class JsonWriter {
 public:
  JsonWriter(MarkedText& out, const JsonStyle& style, Budget& budget)
      : out_(out), style_(style), budget_(budget) {}

  void write(const Value& value, int depth) {
    budget_.spend(1);
    switch (value.kind()) {
      case Kind::string: return write_string(value.as_text());
      case Kind::list:
      case Kind::tuple: return write_array(value.as_items(), depth);
      case Kind::dict: return write_object(value.as_dict(), depth);
      default: return append(out_, scalar(value));
    }
  }

 private:
  static std::string scalar(const Value& value) {
    if (value.is(Kind::none)) return "null";
    if (value.is(Kind::boolean)) return value.truthy() ? "true" : "false";
    if (!value.is_number() && !value.is(Kind::big_integer)) reject("{} has no JSON form", value.describe());
    if (!value.is(Kind::real) || std::isfinite(value.as_real())) return to_text(value).text;
    if (std::isnan(value.as_real())) return "NaN";
    return value.as_real() < 0 ? "-Infinity" : "Infinity";
  }

  void write_string(const MarkedText& text) {
    append(out_, "\"");
    append_replaced(out_, text, [&](Character c) -> std::optional<std::string> {
      if (auto escape = short_escape(c.code, '"')) return escape;
      if (c.code == '\b') return "\\b";
      if (c.code == '\f') return "\\f";
      if (c.code >= ' ' && (c.code <= '~' || !style_.ascii)) return std::nullopt;
      if (c.code < 0x10000) return fmt::format("\\u{:04x}", c.code);
      return fmt::format("\\u{:04x}\\u{:04x}", 0xD800 + ((c.code - 0x10000) >> 10), 0xDC00 + c.code % 0x400);
    });
    append(out_, "\"");
  }

  void start_line(int depth) {
    if (!style_.indent) return;
    append(out_, "\n");
    for (int i = 0; i < depth; ++i) append(out_, *style_.indent);
  }

  void write_array(const Items& items, int depth) {
    append(out_, "[");
    for (const Value& item : items) {
      if (&item != items.data()) append(out_, style_.item_separator);
      start_line(depth + 1);
      write(item, depth + 1);
    }
    if (!items.empty()) start_line(depth);
    append(out_, "]");
  }

  void write_object(const Dict& dict, int depth) {
    const auto before = [&](const Dict::Entry* a, const Dict::Entry* b) {
      return style_.sort_keys && less(a->first, b->first, budget_);
    };
    std::multiset<const Dict::Entry*, decltype(before)> entries(before);  // ties keep their order
    for (const Dict::Entry& entry : dict) entries.insert(&entry);
    append(out_, "{");
    for (const Dict::Entry* entry : entries) {
      const auto& [key, value] = *entry;
      if (entry != *entries.begin()) append(out_, style_.item_separator);
      start_line(depth + 1);
      write_string(key.is(Kind::string) ? key.as_text() : MarkedText{scalar(key)});
      append(out_, style_.key_separator);
      write(value, depth + 1);
    }
    if (!entries.empty()) start_line(depth);
    append(out_, "}");
  }

  MarkedText& out_;
  const JsonStyle& style_;
  Budget& budget_;
};

const Value& format_field(const std::string& field, const Arguments& arguments, size_t& next) {
  for (const auto& [name, value] : arguments.keywords) {
    if (name == field) return value;
  }
  size_t index = field.empty() ? next++ : unlimited;
  const char* end = field.data() + field.size();
  if (std::from_chars(field.data(), end, index).ptr != end || index >= arguments.positional.size()) {
    reject("a format field has no argument, or is not one of the supported {{}}, {{0}} and {{name}}");
  }
  return arguments.positional[index];
}

}  // namespace

void append_str(MarkedText& out, const Value& value) {
  if (value.is(Kind::string)) return append(out, value.as_text());
  if (!value.is(Kind::undefined)) append_repr(out, value);
}

MarkedText to_text(const Value& value) {
  MarkedText out;
  append_str(out, value);
  return out;
}

MarkedText to_json(const Value& value, const JsonStyle& style, Budget& budget) {
  MarkedText out;
  JsonWriter(out, style, budget).write(value, 0);
  return out;
}

MarkedText format_percent(const MarkedText& pattern, const Items& values) {
  MarkedText out;
  size_t next = 0;
  size_t copied = 0;
  for (size_t at = 0; (at = pattern.text.find('%', copied)) != std::string::npos; copied = at + 2) {
    const char conversion = pattern.text[at + 1];
    append(out, pattern, copied, conversion == '%' ? at + 1 : at);
    if (conversion == '%') continue;
    if (next == values.size()) reject("a format has more fields than its {} values", values.size());
    const Value& value = values[next++];
    switch (conversion) {
      case 's': append_str(out, value); break;
      case 'r': append_repr(out, value); break;
      case 'd': append(out, std::to_string(value.as_integer())); break;
      default: reject("only %s, %r, %d and %% are supported in a format");
    }
  }
  if (next != values.size()) reject("a format has fewer fields than its {} values", values.size());
  append(out, pattern, copied);
  return out;
}

MarkedText format_braces(const MarkedText& pattern, const Arguments& arguments) {
  const std::string& text = pattern.text;
  MarkedText out;
  size_t next = 0;
  size_t copied = 0;
  for (size_t at = 0; (at = text.find_first_of("{}", copied)) != std::string::npos;) {
    const bool doubled = text[at + 1] == text[at];
    const size_t close = doubled ? at + 1 : text.find('}', at);
    if (close == at || close == std::string::npos) reject("a format has an unmatched '{}'", text[at]);
    append(out, pattern, copied, doubled ? at + 1 : at);
    if (!doubled) append_str(out, format_field(text.substr(at + 1, close - at - 1), arguments, next));
    copied = close + 1;
  }
  append(out, pattern, copied);
  return out;
}

}  // namespace quern::jinja
