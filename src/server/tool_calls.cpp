#include "server/tool_calls.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "base/json_string.h"
#include "server/api_error.h"
#include "server/json.h"

namespace quern::server {
namespace {

// Null if it is not JSON.
Json written_json(std::string_view text) {
  try {
    return parse_json(text);
  } catch (const ApiError&) {
    return nullptr;
  }
}

// Null if there is none.
const Json& member(const Json& object, std::string_view name) {
  static const Json none;
  const auto found = object.find(name);
  return found != object.end() ? *found : none;
}

// Gemma 4's keys have no quotes, and its strings have a token for a quote and no escapes.
std::string with_json_quotes(std::string_view text) {
  constexpr std::string_view quote = R"(<|"|>)";
  std::string json;
  while (!(text = ascii_trimmed(text)).empty()) {
    size_t size = std::clamp<size_t>(text.find_first_of("{}[],:"), 1, text.size());
    if (text.starts_with(quote)) {
      const size_t end = text.find(quote, quote.size());
      if (end == std::string_view::npos) return {};
      json += json_string(text.substr(quote.size(), end - quote.size()));
      size = end + quote.size();
    } else if (text.starts_with('"')) {
      size = std::max<size_t>(quoted_size(text), 1);
      json += text.substr(0, size);
    } else {
      const bool is_key = text.substr(size).starts_with(':');
      json += is_key ? json_string(ascii_trimmed(text.substr(0, size))) : std::string(text.substr(0, size));
    }
    text.remove_prefix(size);
  }
  return json;
}

bool allows_type(const Json& schema, const char* name) {
  const Json& type = member(schema, "type");
  if (type.is_array() ? std::find(type.begin(), type.end(), name) != type.end() : type == name) return true;
  for (const char* keyword : {"anyOf", "oneOf"}) {
    for (const Json& option : member(schema, keyword)) {
      if (allows_type(option, name)) return true;
    }
  }
  return false;
}

// Between tags a string has no quotes, so only its schema tells "12" from 12. Templates print Python's words.
Json tagged_value(std::string_view text, const Json& schema) {
  if (text.starts_with('\n')) text.remove_prefix(1);
  if (text.ends_with('\n')) text.remove_suffix(1);
  const std::string_view word = ascii_trimmed(text);
  const bool is_text = allows_type(schema, "string");
  if ((word == "null" || word == "None") && (!is_text || allows_type(schema, "null"))) return nullptr;
  if (is_text) return text;
  if (word == "True" || word == "False") return word == "True";
  Json value = written_json(word);
  return value.is_null() ? Json(text) : value;
}

class CallReader {
 public:
  CallReader(std::string_view text, std::span<const Tool> tools) : rest_(text), tools_(tools) {}

  std::vector<WrittenCall> read_all(const CallStyle& style) {
    while (!ascii_trimmed(rest_).empty()) {
      if (!read_one(style)) return {};
      skip(";");
      if (style.closer.empty()) skip(style.opener);
    }
    return std::move(calls_);
  }

  const Tool* read_opening(std::string_view before_name) {
    for (const char c : before_name) {
      if (c != ' ' && c != '\n' && !skip({&c, 1})) return nullptr;
    }
    const Tool* tool = read_name();
    return rest_.empty() ? nullptr : tool;  // a longer name may be on its way
  }

 private:
  bool skip(std::string_view word) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    return rest_.starts_with(word) && take(word.size()).size() == word.size();
  }

  std::string_view take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  // It drops `end` too.
  std::optional<std::string_view> take_until(std::string_view end) {
    const size_t size = rest_.find(end);
    if (size == std::string_view::npos) return std::nullopt;
    return take(size + end.size()).substr(0, size);
  }

  Json take_json() {
    skip("");
    return written_json(take(bracketed_size(rest_)));
  }

  const Tool* tool_named(std::string_view name) const {
    const auto found = std::ranges::find(tools_, name, &Tool::name);
    return found != tools_.end() ? &*found : nullptr;
  }

  const Tool* read_name() {
    skip("");
    return tool_named(take(std::ranges::find_if_not(rest_, is_tool_name_character) - rest_.begin()));
  }

  bool add(const Tool* tool, const Json& arguments) {
    if (tool == nullptr || !arguments.is_object()) return false;
    calls_.push_back({tool, arguments.dump()});
    return true;
  }

  bool add_object(const Json& call) {
    const Json& name = member(call, "name");
    Json arguments = member(call, call.contains("arguments") ? "arguments" : "parameters");
    if (arguments.is_null() && call.size() == 1) arguments = Json::object();
    if (arguments.is_string()) arguments = written_json(arguments.get<std::string>());
    return name.is_string() && add(tool_named(name.get<std::string>()), arguments);
  }

  bool read_json() {
    const Json value = take_json();
    if (!value.is_array()) return add_object(value);
    return std::all_of(value.begin(), value.end(), [&](const Json& call) { return add_object(call); });
  }

  bool read_tags() {
    const Tool* tool = read_name();
    if (tool == nullptr || !skip(">")) return false;
    const Json schema = written_json(tool->parameters.json);
    Json arguments = Json::object();
    while (skip("<parameter=")) {
      const auto key = take_until(">");
      const auto value = take_until("</parameter>");
      if (!key || !value) return false;
      arguments[std::string(*key)] = tagged_value(*value, member(member(schema, "properties"), *key));
    }
    return skip("</function>") && add(tool, arguments);
  }

  bool read_one(const CallStyle& style) {
    if (style.syntax == Syntax::json || style.syntax == Syntax::bare_json) return read_json();
    if (style.syntax == Syntax::tags) return skip("<function=") ? read_tags() : read_json();
    const Tool* tool = read_opening(style.before_name);
    if (style.syntax == Syntax::unquoted)
      return add(tool, written_json(with_json_quotes(take(rest_.size()))));
    return take_until(style.syntax == Syntax::named ? "[ARGS]" : channel::body) && add(tool, take_json());
  }

  std::string_view rest_;
  std::span<const Tool> tools_;
  std::vector<WrittenCall> calls_;
};

}  // namespace

bool is_tool_name_character(char c) { return is_ascii_word(c) || c == '_' || c == '-' || c == '.'; }

std::vector<WrittenCall> read_calls(std::string_view text, const CallStyle& style,
                                    std::span<const Tool> tools) {
  return CallReader(text, tools).read_all(style);
}

const Tool* tool_being_called(std::string_view text, const CallStyle& style, std::span<const Tool> tools) {
  return CallReader(text, tools).read_opening(style.before_name);
}

}  // namespace quern::server
