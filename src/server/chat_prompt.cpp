#include "server/chat_prompt.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "base/printable.h"
#include "server/limits.h"

namespace quern::server {
namespace {

// Adds the tool as templates expect it to `shown`.
Tool read_tool(Fields tool, Json& shown) {
  tool.word("type", {"function"});
  Fields function(tool.require("function"), tool.path_of("function"));
  const std::string name = function.required_text("name");
  if (name.empty() || name.size() > 128 || !std::ranges::all_of(name, is_tool_name_character)) {
    refuse(function.path_of("name"), "{} must be 1 to 128 letters, digits, underscores, dashes and dots",
           function.path_of("name"));
  }
  const Json* given = function.object("parameters");
  Json schema = given != nullptr ? *given : Json{{"type", "object"}, {"properties", Json::object()}};
  shown.push_back({{"type", "function"},
                   {"function",
                    {{"name", name},
                     {"description", function.text("description").value_or("")},
                     {"parameters", schema}}}});
  if (given == nullptr) schema["additionalProperties"] = false;
  if (!schema.contains("type")) schema["type"] = "object";
  if (schema.value("type", Json("object")) != "object")
    refuse(function.path_of("parameters"), "{} must describe an object", function.path_of("parameters"));
  Tool read{name, {schema.dump(), function.path_of("parameters")}, function.flag("strict").value_or(false)};
  function.finish();
  tool.finish();
  return read;
}

Tool chosen_tool(Fields& choice, const std::vector<Tool>& tools) {
  Fields function(choice.require("function"), choice.path_of("function"));
  const std::string name = function.required_text("name");
  const auto found = std::ranges::find(tools, name, &Tool::name);
  if (found == tools.end())
    refuse(function.path_of("name"), "tool_choice names \"{}\", which is not in tools", printable(name));
  return *found;
}

// Narrows the plan's tools to those that may be called.
void read_tool_choice(Fields& fields, Plan& plan) {
  const Json* given = fields.find("tool_choice");
  if (given == nullptr || !given->is_object()) {
    const std::string mode = fields.word("tool_choice", {"auto", "none", "required"});
    plan.must_call = mode == "required";
    if (mode == "none") plan.tools.clear();
  } else if (Fields choice(*given, "tool_choice");
             choice.word("type", {"function", "allowed_tools"}) == "function") {
    plan.must_call = true;
    plan.tools = {chosen_tool(choice, plan.tools)};
  } else {
    Fields allowed(choice.require("allowed_tools"), choice.path_of("allowed_tools"));
    plan.must_call = allowed.word("mode", {"auto", "required"}) == "required";
    allowed.require("tools");
    std::vector<Tool> kept;
    for (const Json& item : *allowed.array("tools")) {
      Fields one(item, allowed.path_of("tools"));
      Tool tool = chosen_tool(one, plan.tools);
      if (std::ranges::count(kept, tool.name, &Tool::name) == 0) kept.push_back(std::move(tool));
    }
    plan.tools = std::move(kept);
  }
  if (plan.must_call && plan.tools.empty())
    refuse("tool_choice", "tool_choice requires a call, and there are no tools");
}

// Returns those that the model is to be shown.
Json read_tools(Fields& fields, Plan& plan) {
  Json shown = Json::array();
  if (const Json* given = fields.array("tools")) {
    if (given->size() > most_tools)
      refuse("tools", "there are {} tools, and the limit is {}", given->size(), most_tools);
    for (const Json& item : *given) {
      Tool tool = read_tool(Fields(item, fmt::format("tools[{}]", plan.tools.size())), shown);
      if (std::ranges::count(plan.tools, tool.name, &Tool::name) > 0)
        refuse("tools", "two tools have the name \"{}\"", tool.name);
      plan.tools.push_back(std::move(tool));
    }
  }
  read_tool_choice(fields, plan);
  plan.allows_one_call = !fields.flag("parallel_tool_calls").value_or(true);
  Json callable = Json::array();
  for (Json& tool : shown) {
    const auto name = tool["function"]["name"].get<std::string>();
    if (std::ranges::count(plan.tools, name, &Tool::name) > 0) callable.push_back(std::move(tool));
  }
  return callable;
}

std::string content_of(Fields& message, bool may_lack) {
  if (may_lack && message.find("content") == nullptr) return {};
  const Json& content = message.require("content");
  if (!content.is_array()) return message.required_text("content");
  std::string text;
  for (size_t index = 0; const Json& item : content) {
    Fields part(item, fmt::format("{}[{}]", message.path_of("content"), index));
    const std::string type = part.word("type", {"text", "refusal"});
    text += (index++ > 0 ? "\n" : "") + part.required_text(type);
  }
  return text;
}

// Each has a known role, and text for content. The library checks the rest.
Json read_messages(Fields& fields) {
  fields.require("messages");
  Json messages = Json::array();
  for (const Json& given : *fields.array("messages")) {
    Fields message(given, fmt::format("messages[{}]", messages.size()));
    message.require("role");
    const std::string role = message.word("role", {"system", "developer", "user", "assistant", "tool"});
    message.lacks("audio");
    message.lacks("function_call");
    Json& plain = messages.emplace_back(given);
    plain["content"] = content_of(message, role == "assistant");
    if (role == "developer") plain["role"] = "system";  // most templates would drop it
  }
  if (messages.empty()) refuse("messages", "messages is empty: give at least one");
  return messages;
}

std::string calls_as_text(Fields message, const CallStyle& style) {
  const Json* calls = message.array("tool_calls");
  std::string text;
  for (size_t index = 0; calls != nullptr && index < calls->size(); ++index) {
    Fields call((*calls)[index], fmt::format("{}[{}]", message.path_of("tool_calls"), index));
    Fields function(call.require("function"), call.path_of("function"));
    const Json* given = function.find("arguments");
    const std::string arguments = given == nullptr     ? ""
                                  : given->is_string() ? given->get<std::string>()
                                                       : given->dump();
    text += fmt::format("\n{} {}}}\n{}", style.opening(function.required_text("name")),
                        arguments.empty() ? "{}" : arguments, style.closer);
  }
  return text;
}

std::string tools_as_text(const Json& tools, const CallStyle& style) {
  std::string text = "These functions are at your disposal:\n<tools>\n";
  for (const Json& tool : tools) text += tool.dump() + '\n';
  return text + fmt::format(
                    "</tools>\nTo call one, write its name and its arguments as JSON, in this way:\n"
                    "{} {{\"KEY\": VALUE}}}}\n{}\nIts result will come back in <tool_response> tags.",
                    style.opening("NAME"), style.closer);
}

// For a template that knows no tools: they, their calls and their results become ordinary messages.
Json with_tools_as_text(const Json& messages, const Json& tools, const Dialect& dialect) {
  Json plain = Json::array();
  bool follows_result = false;
  for (size_t index = 0; const Json& message : messages) {
    auto content = message["content"].get<std::string>();
    const std::string calls =
        calls_as_text(Fields(message, fmt::format("messages[{}]", index++)), *dialect.calls);
    const bool is_result = message["role"] == "tool";
    if (is_result) content = fmt::format("<tool_response>\n{}\n</tool_response>", content);
    if (std::exchange(follows_result, is_result) && (is_result || message["role"] == "user")) {
      plain.back()["content"].get_ref<std::string&>() +=
          '\n' + content;  // some insist that speakers alternate
      continue;
    }
    Json& added = plain.emplace_back(message);
    added.erase("tool_calls");
    added["content"] = content.empty() ? std::string(ascii_trimmed(calls)) : content + calls;
    if (is_result) added["role"] = "user";
  }
  if (tools.empty()) return plain;
  const std::string description = tools_as_text(tools, *dialect.calls);
  auto& first = plain[0]["content"].get_ref<std::string&>();
  if (plain[0]["role"] == "system") {
    first += "\n\n" + description;
  } else if (dialect.takes_system) {
    plain.insert(plain.begin(), Json{{"role", "system"}, {"content", description}});
  } else {
    first = description + "\n\n" + first;
  }
  return plain;
}

Json read_template_variables(Fields& fields, const Dialect& dialect) {
  const Json* given = fields.object("chat_template_kwargs");
  Json variables = given != nullptr ? *given : Json::object();
  for (const char* name : {"messages", "tools", "bos_token", "eos_token", "add_generation_prompt"}) {
    if (variables.contains(name))
      refuse("chat_template_kwargs", "chat_template_kwargs cannot set {}: remove it", name);
  }
  if (fields.find("reasoning_effort") == nullptr) return variables;
  const std::string effort =
      fields.word("reasoning_effort", {"none", "minimal", "low", "medium", "high", "xhigh", "max"});
  if (!dialect.takes_effort && !dialect.switches_thinking)
    refuse("reasoning_effort",
           "this model's chat template has no setting for reasoning: leave reasoning_effort out");
  variables.emplace("reasoning_effort", effort);
  variables.emplace("enable_thinking", effort != "none");
  return variables;
}

}  // namespace

Input read_chat_prompt(Fields& fields, const ServedModel& model, Plan& plan) {
  if (!model.vocabulary().has_chat_template()) {
    refuse("messages",
           "{} has no chat template: use /v1/completions, or start the server with --chat-template-file",
           model.name());
  }
  const Dialect& dialect = model.dialect();
  Json messages = read_messages(fields);
  Json tools = read_tools(fields, plan);
  Json request = read_template_variables(fields, dialect);
  if (dialect.shows_tools && !tools.empty()) request["tools"] = tools;
  request["messages"] =
      dialect.shows_tools ? std::move(messages) : with_tools_as_text(messages, tools, dialect);
  try {
    return {.param = "messages", .tokens = model.vocabulary().encode_chat(request.dump())};
  } catch (const Error& error) {
    // The library's message starts with the field, if it knows that.
    const std::string_view message = error.what();
    blame(message.starts_with("messages[") ? std::string(message.substr(0, message.find_first_of(" :")))
                                           : "messages",
          error);
  }
}

}  // namespace quern::server
