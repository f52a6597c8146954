#include "chat/request.h"

#include <algorithm>

#include "base/error.h"
#include "jinja/builtins.h"
#include "jinja/json.h"
#include "jinja/text.h"

namespace quern {
namespace {

using jinja::Dict;
using jinja::Items;
using jinja::Kind;
using jinja::Value;

Value checked(const Value& value, Kind kind, std::string_view path) {
  if (value.is(kind)) return value;
  const char* container = kind == Kind::list ? "an array" : "an object";
  fail(Code::invalid_argument, "{} must be {}", path, kind == Kind::string ? "a string" : container);
}

// Null counts as absent.
const Value* find_field(const Dict& object, std::string_view name) {
  const Value* value = object.find(name);
  return value != nullptr && !value->is(Kind::none) ? value : nullptr;
}

Value field(const Dict& object, std::string_view name, Kind kind, std::string_view parent) {
  const Value* value = find_field(object, name);
  if (value == nullptr) fail(Code::invalid_argument, "{}.{} is missing", parent, name);
  return checked(*value, kind, fmt::format("{}.{}", parent, name));
}

// Calls `read` with each object of an array and its path, and collects the results.
template <class Read>
Items read_objects(const Value& array, std::string_view path, Read read) {
  Items results;
  for (const Value& item : checked(array, Kind::list, path).as_items()) {
    const std::string item_path = fmt::format("{}[{}]", path, results.size());
    results.push_back(read(checked(item, Kind::dict, item_path).as_dict(), item_path));
  }
  return results;
}

Value read_text_part(const Dict& part, const std::string& path) {
  const std::string type = field(part, "type", Kind::string, path).as_string();
  if (type != "text")
    fail(Code::invalid_argument, "{} has type '{:.40}', but only text is supported", path, type);
  return field(part, "text", Kind::string, path);
}

Value read_content(const Dict& message, std::string_view role, const std::string& path) {
  const Value* content = find_field(message, "content");
  if (content == nullptr && role == "assistant") return Value::string("");
  if (content != nullptr && content->is(Kind::dict) && role == "tool") return Value::string("");
  if (content == nullptr || !content->is(Kind::list)) return field(message, "content", Kind::string, path);
  MarkedText newline;
  jinja::append(newline, "\n", true);
  return jinja::join(read_objects(*content, path + ".content", read_text_part), newline);
}

// Templates read an assistant's reasoning under two names, and clients send it under three.
void alias_reasoning(Dict& message) {
  for (const std::string_view name : {"reasoning_content", "thinking", "reasoning"}) {
    const Value* found = message.find(name);
    if (found == nullptr) continue;
    Dict aliased;
    aliased.set("thinking", *found);
    for (const auto& [key, value] : message) aliased.set(key, value);
    aliased.set("reasoning_content", *found);
    message = std::move(aliased);
    return;
  }
}

// gpt-oss's template refuses the model's own text, which is messages such as
// "<|channel|>analysis<|message|>Hm<|end|>", each but the first after "<|start|>assistant".
void part_channels(Dict& message) {
  constexpr std::string_view channel = "<|channel|>", body = "<|message|>", end = "<|end|>";
  const std::string reply = message.find("content")->as_string();
  if (!reply.starts_with(channel)) return;
  MarkedText reasoning;
  MarkedText content;
  for (std::string_view rest = reply; !rest.empty();) {
    const std::string_view part = rest.substr(0, rest.find(end));
    rest.remove_prefix(std::min(part.size() + end.size(), rest.size()));
    const size_t header_size = part.find(body);
    if (header_size == std::string_view::npos) continue;  // cut short before it said anything
    const bool reasons = part.substr(0, header_size).find("<|channel|>analysis") != std::string_view::npos;
    MarkedText& text = reasons ? reasoning : content;
    if (!text.text.empty()) jinja::append(text, "\n", true);
    jinja::append(text, part.substr(header_size + body.size()), true);
  }
  message.set("content", Value::string(std::move(content)));
  if (!reasoning.text.empty() && message.find("thinking") == nullptr) {
    message.set("thinking", Value::string(std::move(reasoning)));
    alias_reasoning(message);
  }
}

bool is_usual_role(std::string_view role) {
  return role == "system" || role == "user" || role == "assistant" || role == "tool" || role == "developer";
}

Value read_message(const Dict& given, const std::string& path, bool has_channels) {
  Dict message;
  for (const auto& [key, value] : given) {
    // Some clients send an empty array with every reply, and templates take the key to mean a call.
    const bool no_calls = key.as_string() == "tool_calls" && value.is(Kind::list) && !value.truthy();
    if (!value.is(Kind::none) && !no_calls) message.set(key, value);
  }
  const std::string role = field(given, "role", Kind::string, path).as_string();
  if (is_usual_role(role)) message.set("role", Value::string(role));
  message.set("content", read_content(given, role, path));
  alias_reasoning(message);
  if (has_channels && role == "assistant") part_channels(message);
  return Value::dict(std::move(message));
}

// The messages have passed read_message.
Contents structured_contents_of(const Items& messages) {
  Contents contents;
  for (size_t index = 0; index < messages.size(); ++index) {
    const Dict& message = messages[index].as_dict();
    const Value* content = find_field(message, "content");
    if (content != nullptr && (content->is(Kind::dict) || (content->is(Kind::list) && content->truthy())) &&
        is_usual_role(message.find("role")->as_string()))
      contents[index] = *content;
  }
  return contents;
}

// Turns tool arguments that came as JSON strings into objects.
class ArgumentParser {
 public:
  explicit ArgumentParser(jinja::JsonReader& reader) : reader_(reader) {}
  bool parsed_any() const { return parsed_any_; }

  Value message(Dict fields, const std::string& path) {
    if (const Value* calls = fields.find("tool_calls")) {
      const auto read = [&](const Dict& each, const std::string& each_path) { return call(each, each_path); };
      fields.set("tool_calls", Value::list(read_objects(*calls, path + ".tool_calls", read)));
    }
    return Value::dict(std::move(fields));
  }

 private:
  // A call is {"function": {"name", "arguments"}}, or the inner object alone.
  Value call(Dict fields, const std::string& path) {
    if (fields.find("function") == nullptr) return function(std::move(fields), path);
    fields.set("function",
               function(field(fields, "function", Kind::dict, path).as_dict(), path + ".function"));
    return Value::dict(std::move(fields));
  }

  Value function(Dict fields, const std::string& path) {
    field(fields, "name", Kind::string, path);
    const Value* given = find_field(fields, "arguments");
    Value arguments = given != nullptr ? *given : Value::dict({});
    if (arguments.is(Kind::string)) {
      arguments =
          arguments.truthy() ? reader_.read(arguments.as_string(), path + ".arguments") : Value::dict({});
      parsed_any_ = true;
    }
    fields.set("arguments", checked(arguments, Kind::dict, path + ".arguments"));
    return Value::dict(std::move(fields));
  }

  jinja::JsonReader& reader_;
  bool parsed_any_ = false;
};

Dict read_variables(const Value& document) {
  Dict variables;
  if (document.is(Kind::list)) {
    variables.set("messages", document);
  } else if (document.is(Kind::dict)) {
    variables = document.as_dict();
  } else {
    fail(Code::invalid_argument, "the request must be an array of messages, or an object with \"messages\"");
  }
  for (const std::string_view name : {"bos_token", "eos_token", "add_generation_prompt"}) {
    if (variables.find(name) != nullptr)
      fail(Code::invalid_argument, "a request cannot set {}: remove it", name);
  }
  for (const std::string_view name : {"tools", "documents"}) {
    const Value* list = find_field(variables, name);
    if (list == nullptr) {
      variables.set(name, Value::none());  // as in transformers, these are always defined
    } else {
      read_objects(*list, name, [](const Dict&, const std::string&) { return Value(); });
    }
  }
  return variables;
}

}  // namespace

ChatRequest read_chat_request(std::string_view json, bool has_channels) {
  jinja::JsonReader reader;
  ChatRequest request{read_variables(reader.read(json, "the request"))};
  const Value* given = find_field(request.variables, "messages");
  if (given == nullptr) fail(Code::invalid_argument, "messages is missing");
  const auto read = [&](const Dict& message, const std::string& path) {
    return read_message(message, path, has_channels);
  };
  const Value messages = Value::list(read_objects(*given, "messages", read));
  if (!messages.truthy()) fail(Code::invalid_argument, "messages is empty: give at least one");
  request.structured_contents = structured_contents_of(given->as_items());

  ArgumentParser parser(reader);
  const auto parse = [&](const Dict& message, const std::string& path) {
    return parser.message(message, path);
  };
  request.variables.set("messages", Value::list(read_objects(messages, "messages", parse)));
  if (parser.parsed_any()) request.messages_with_string_arguments = messages;
  return request;
}

}  // namespace quern
