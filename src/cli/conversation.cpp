#include "cli/conversation.h"

#include "base/json_string.h"

namespace quern::cli {

Conversation::Conversation(const Tokenizer& tokenizer, const Arguments& arguments, Console& console)
    : tokenizer_(tokenizer),
      system_(arguments.system),
      is_chat_(!arguments.raw && info_of(tokenizer).has_chat_template != 0) {
  if (!is_chat_ && !arguments.raw) {
    console.note("note: the model has no chat template, so it continues the text{}",
                 system_ ? ", with the system message as its first paragraph" : "");
  }
  try {
    if (is_chat_) chat_prompt_for("Hello");
  } catch (const Error& error) {
    if (error.code() != Code::bad_file) throw;
    fail(error.code(), "{}; --raw skips the template, and --chat-template-file gives another", error.what());
  }
}

Tokens Conversation::prompt_for(const std::string& message) const {
  if (is_chat_) return chat_prompt_for(message);
  return tokenize(tokenizer_, system_ ? *system_ + "\n\n" + message : message, QUERN_ADD_SPECIAL);
}

Tokens Conversation::chat_prompt_for(const std::string& message) const {
  std::string messages;
  const auto add = [&](const char* role, const std::string& content) {
    messages += fmt::format(R"({}{{"role": "{}", "content": {}}})", messages.empty() ? "" : ", ", role,
                            json_string(content));
  };
  if (system_) add("system", *system_);
  for (const Exchange& exchange : exchanges_) {
    add("user", exchange.message);
    add("assistant", exchange.reply);
  }
  add("user", message);

  return tokens_from(quern_tokenize_chat, tokenizer_.get(), ('[' + messages + ']').c_str(), 0);
}

void Conversation::remember(const std::string& message, const std::string& reply) {
  if (is_chat_) exchanges_.push_back({message, reply});
}

bool Conversation::forget_oldest() {
  if (exchanges_.empty()) return false;
  exchanges_.erase(exchanges_.begin());
  return true;
}

}  // namespace quern::cli
