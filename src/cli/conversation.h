#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/library.h"

namespace quern::cli {

// What has been said, and the prompt that it makes.
class Conversation {
 public:
  // Notes it if the model has no chat template. `tokenizer` must outlive this.
  Conversation(const Tokenizer& tokenizer, const Arguments& arguments, Console& console);

  // Without a chat template, each message is a text to continue and nothing is remembered.
  bool is_chat() const { return is_chat_; }
  Tokens prompt_for(const std::string& message) const;

  void remember(const std::string& message, const std::string& reply);
  bool forget_oldest();  // false if nothing was left

 private:
  struct Exchange {
    std::string message;
    std::string reply;
  };

  Tokens chat_prompt_for(const std::string& message) const;

  const Tokenizer& tokenizer_;
  std::optional<std::string> system_;
  bool is_chat_;
  std::vector<Exchange> exchanges_;
};

}  // namespace quern::cli
