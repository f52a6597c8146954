// An input is a chat template, and perhaps a request to take the place of the one below.
#include "base/utf8.h"
#include "chat/chat_template.h"
#include "harness.h"

namespace {

constexpr std::string_view conversation = R"({
  "messages": [
    {"role": "system", "content": " Be brief.\n"},
    {"role": "user", "content": [{"type": "text", "text": "Größe of 日本? </s>"}]},
    {"role": "assistant", "content": null,
     "tool_calls": [{"id": "1", "function": {"name": "area", "arguments": "{\"of\": [1.5, true]}"}}]},
    {"role": "tool", "content": "377975"}],
  "tools": [{"type": "function", "function": {"name": "area", "parameters": {"of": {"type": "string"}}}}]})";

}  // namespace

void quern::fuzz::try_input(std::string_view input) {
  const std::vector<std::string_view> parts = split_parts(input);
  const MarkedText prompt =
      ChatTemplate(parts[0], "<s>", "</s>").render(parts.size() > 1 ? parts[1] : conversation, true);
  require(is_valid_utf8(prompt.text), "a prompt is UTF-8");
  size_t done = 0;
  for (const MarkedText::Range& range : prompt.literal) {
    require(done <= range.begin && range.begin <= range.end, "literal ranges ascend");
    done = range.end;
  }
  require(done <= prompt.text.size(), "literal ranges lie inside the prompt");
}
