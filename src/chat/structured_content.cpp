#include "chat/structured_content.h"

#include <array>

#include "base/error.h"

namespace quern {
namespace {

constexpr std::array<std::string_view, 2> wanted_words = {"quernfirstword", "quernsecondword"};
constexpr std::string_view stray_word = "quernstrayword";  // shows only where a part is printed whole

jinja::Value probe_for(jinja::Kind kind) {
  using jinja::Value;
  jinja::Dict fields;
  if (kind == jinja::Kind::dict) {
    fields.set(wanted_words[0], Value::string(wanted_words[1]));
    return Value::dict(std::move(fields));
  }
  fields.set("type", Value::string("text"));
  fields.set(stray_word, Value::integer(1));
  jinja::Items parts;
  for (const std::string_view word : wanted_words) {
    fields.set("text", Value::string(word));
    parts.push_back(Value::dict(fields));
  }
  return Value::list(std::move(parts));
}

size_t occurrences(std::string_view word, std::string_view text) {
  size_t count = 0;
  for (size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) ++count;
  return count;
}

bool is_shown(Contents contents, const RenderWith& render) {
  const jinja::Value probe = probe_for(contents.begin()->second.kind());
  for (auto& [message, content] : contents) content = probe;
  try {
    const std::string prompt = render(contents).text;
    return occurrences(wanted_words[0], prompt) >= contents.size() &&
           occurrences(wanted_words[1], prompt) >= contents.size() && occurrences(stray_word, prompt) == 0;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

Contents contents_for_template(const ChatRequest& request, const RenderWith& render) {
  const jinja::Items& messages = request.variables.find("messages")->as_items();
  std::map<std::pair<std::string, jinja::Kind>, Contents> groups;
  for (const auto& [index, content] : request.structured_contents)
    groups[{messages[index].as_dict().find("role")->as_string(), content.kind()}][index] = content;
  Contents shown;
  for (auto& [key, contents] : groups) {
    if (is_shown(contents, render)) {
      shown.merge(contents);
    } else if (key.second == jinja::Kind::dict) {
      render({});  // the template may have another complaint
      fail(Code::invalid_argument,
           "messages[{}].content must be a string, since the model's template shows no object there: give "
           "its JSON text",
           contents.begin()->first);
    }
  }
  return shown;
}

}  // namespace quern
