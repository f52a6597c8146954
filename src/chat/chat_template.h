// Turns a conversation into a prompt with the model's own Jinja template, as transformers does.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/marked_text.h"

namespace quern {

namespace jinja {
class Template;
}

// Immutable and cheap to copy; any number of threads may render at once.
class ChatTemplate {
 public:
  // A template that does not parse is Code::bad_file. Pass an empty string for a token that the model lacks.
  // `tool_source`, if not empty, serves the requests that have tools, and is parsed only for them.
  ChatTemplate(std::string_view source, std::string bos_token, std::string eos_token,
               std::string tool_source = {});

  // `request_json` is an array of OpenAI-style messages, or an object with "messages", optional "tools" and
  // any other variables for the template. All its text comes back marked as literal, but for the usual role
  // names, from which some templates build their turn markers.
  //
  // A bad request, or one that the template refuses with raise_exception, is Code::invalid_argument. Any
  // other failure of the template is Code::bad_file.
  MarkedText render(std::string_view request_json, bool add_generation_prompt) const;

 private:
  std::shared_ptr<const jinja::Template> template_;
  std::string bos_token_;
  std::string eos_token_;
  std::string tool_source_;
  bool has_channels_;  // as gpt-oss's has
};

}  // namespace quern
