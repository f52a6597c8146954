#include "chat/chat_template.h"

#include "base/error.h"
#include "chat/structured_content.h"
#include "jinja/template.h"

namespace quern {
namespace {

MarkedText render_request(const jinja::Template& source, const ChatRequest& request,
                          const Contents& contents) {
  const auto render = [&](jinja::Items messages) {
    for (const auto& [index, content] : contents) {
      jinja::Dict message = messages[index].as_dict();
      message.set("content", content);
      messages[index] = jinja::Value::dict(std::move(message));
    }
    jinja::Dict variables = request.variables;
    variables.set("messages", jinja::Value::list(std::move(messages)));
    return source.render(variables);
  };
  try {
    return render(request.variables.find("messages")->as_items());
  } catch (const Error& error) {
    // Most templates want tool arguments as an object, but a few add them to a string, and only trying tells.
    if (error.code() != Code::bad_file || !request.messages_with_string_arguments) throw;
    try {
      return render(request.messages_with_string_arguments->as_items());
    } catch (const Error&) {
      throw error;
    }
  }
}

}  // namespace

ChatTemplate::ChatTemplate(std::string_view source, std::string bos_token, std::string eos_token,
                           std::string tool_source)
    : template_(std::make_shared<jinja::Template>(source)),
      bos_token_(std::move(bos_token)),
      eos_token_(std::move(eos_token)),
      tool_source_(std::move(tool_source)),
      has_channels_(source.find("<|channel|>analysis") != std::string_view::npos) {}

MarkedText ChatTemplate::render(std::string_view request_json, bool add_generation_prompt) const {
  ChatRequest request = read_chat_request(request_json, has_channels_);
  request.variables.set("bos_token", jinja::Value::string(bos_token_));
  request.variables.set("eos_token", jinja::Value::string(eos_token_));
  request.variables.set("add_generation_prompt", jinja::Value::boolean(add_generation_prompt));
  const bool for_tools = !tool_source_.empty() && !request.variables.find("tools")->is(jinja::Kind::none);
  const auto chosen = for_tools ? std::make_shared<const jinja::Template>(tool_source_) : template_;
  const auto render_with = [&](const Contents& contents) {
    return render_request(*chosen, request, contents);
  };
  return render_with(contents_for_template(request, render_with));
}

}  // namespace quern
