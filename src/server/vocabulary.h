#pragma once

#include <span>
#include <string>
#include <string_view>

#include "client/handles.h"

namespace quern::server {

// A model's tokenizer. Any thread may use it.
class Vocabulary {
 public:
  explicit Vocabulary(client::Tokenizer tokenizer)
      : tokenizer_(std::move(tokenizer)), info_(client::info_of(tokenizer_)) {}

  const quern_tokenizer* handle() const { return tokenizer_.get(); }
  int64_t size() const { return info_.vocabulary_size; }
  bool has_chat_template() const { return info_.has_chat_template != 0; }

  client::Tokens encode(std::string_view text, uint32_t flags = 0) const;
  client::Tokens encode_chat(const std::string& json) const;
  // A model may have more rows than there are tokens. Those have no text.
  std::string decode(std::span<const int32_t> tokens, uint32_t flags = 0) const;
  std::string bytes_of(int32_t token) const { return decode({&token, 1}, QUERN_RAW_BYTES); }
  // Whether a reply's text leaves it out.
  bool is_hidden(int32_t token) const {
    return decode({&token, 1}, QUERN_RAW_BYTES | QUERN_SKIP_CONTROL).empty();
  }

 private:
  client::Tokenizer tokenizer_;
  quern_tokenizer_info info_;
};

}  // namespace quern::server
