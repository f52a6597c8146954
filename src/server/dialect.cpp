#include "server/dialect.h"

namespace quern::server {
namespace {

// The first is also for templates that know no tools.
constexpr CallStyle call_styles[] = {
    {"Hermes", Syntax::json, "<tool_call>", "\n{\"name\": \"", R"(", "arguments":)", "</tool_call>"},
    {"Qwen3.5", Syntax::tags, "<tool_call>", "\n<function=", ">\n", "</tool_call>"},
    {"Mistral", Syntax::json, "[TOOL_CALLS]", R"([{"name": ")", R"(", "arguments":)"},
    {"Mistral", Syntax::named, "[TOOL_CALLS]", "", "[ARGS]"},
    {"Mistral", Syntax::named, "[TOOL_CALLS]", "", "[CALL_ID]call00001[ARGS]"},
    {"Gemma 4", Syntax::unquoted, "<|tool_call>", "call:", "", "<tool_call|>"},
    {"gpt-oss", Syntax::channels, "", " to=functions.", "<|channel|>commentary json<|message|>",
     channel::end},
    {"Llama 3", Syntax::bare_json, "", R"({"name": ")", R"(", "parameters":)"}};

constexpr std::string_view probe_question = R"({"role": "user", "content": "Hello"})";

// Without white space, and empty if the template refuses.
std::string rendering(const Vocabulary& vocabulary, std::string_view messages, std::string_view more = "") {
  try {
    std::string text =
        vocabulary.decode(vocabulary.encode_chat(fmt::format(R"({{"messages": [{}]{}}})", messages, more)));
    std::erase_if(text, [](char c) { return c == ' ' || c == '\n'; });
    return text;
  } catch (const Error& error) {
    if (error.code() == Code::out_of_memory) throw;
    return {};
  }
}

const CallStyle* style_of(const Vocabulary& vocabulary) {
  constexpr std::string_view tools = R"(, "tools": [{"type": "function", "function": {"name": "probe",
      "description": "Probes", "parameters": {"type": "object", "required": ["depth"],
      "properties": {"depth": {"type": "string", "description": "How far"}}}}}])";
  constexpr std::string_view exchange = R"(, {"role": "assistant", "content": "", "tool_calls": [
      {"id": "call00001", "type": "function", "function": {"name": "probe", "arguments": {"depth": "sounded"}}}]},
      {"role": "tool", "tool_call_id": "call00001", "content": "Rock"})";
  // Some templates show calls that were made, but never which tools there are.
  if (rendering(vocabulary, probe_question, tools).find("Probes") == std::string::npos) return nullptr;
  const std::string text = rendering(vocabulary, fmt::format("{}{}", probe_question, exchange), tools);
  for (const CallStyle& style : call_styles) {
    std::string opening = style.opening("probe");
    if (style.syntax == Syntax::channels) opening.erase(opening.find('<'));  // the header's order varies
    if (style.syntax == Syntax::bare_json) opening += R"({"depth":"sounded")";
    std::erase_if(opening, [](char c) { return c == ' ' || c == '\n'; });
    if (text.find(opening) != std::string::npos) return &style;
  }
  return nullptr;
}

}  // namespace

std::string CallStyle::opening(std::string_view tool) const {
  return fmt::format("{}{}{}{}", opener, before_name, tool, after_name);
}

std::string CallStyle::opening_for_name() const {
  std::string text = fmt::format("{}{}", opener, before_name);
  if (text.ends_with(" \"")) text.resize(text.size() - 2);
  return text;
}

Dialect find_dialect(const Vocabulary& vocabulary) {
  const CallStyle* own = style_of(vocabulary);
  const auto heeds = [&](std::string_view name, std::string_view one, std::string_view other) {
    return rendering(vocabulary, probe_question, fmt::format(R"(, "{}": {})", name, one)) !=
           rendering(vocabulary, probe_question, fmt::format(R"(, "{}": {})", name, other));
  };
  const std::string with_system =
      rendering(vocabulary, fmt::format(R"({{"role": "system", "content": "Probes"}}, {})", probe_question));
  Dialect dialect{.calls = own != nullptr ? own : &call_styles[0],
                  .shows_tools = own != nullptr,
                  .takes_system = with_system.find("Probes") != std::string::npos,
                  .takes_effort = heeds("reasoning_effort", R"("low")", R"("high")"),
                  .switches_thinking = heeds("enable_thinking", "true", "false")};

  std::vector<std::string_view> markers = {dialect.calls->opener, dialect.calls->closer, "[ARGS]",
                                           "[CALL_ID]"};
  for (const auto& [opener, closer] : reasoning_brackets) markers.insert(markers.end(), {opener, closer});
  for (const std::string_view marker : markers) {
    if (marker.empty()) continue;
    for (const int32_t token : vocabulary.encode(marker)) {
      if (vocabulary.is_hidden(token) && vocabulary.bytes_of(token) == marker)
        dialect.hidden_markers.emplace_back(token, marker);
    }
  }
  return dialect;
}

}  // namespace quern::server
