#include "server/vocabulary.h"

namespace quern::server {

client::Tokens Vocabulary::encode(std::string_view text, uint32_t flags) const {
  return client::tokens_from(quern_tokenize, handle(), text.data(), text.size(), flags);
}

client::Tokens Vocabulary::encode_chat(const std::string& json) const {
  return client::tokens_from(quern_tokenize_chat, handle(), json.c_str(), 0);
}

std::string Vocabulary::decode(std::span<const int32_t> tokens, uint32_t flags) const {
  client::Tokens known(tokens.begin(), tokens.end());
  std::erase_if(known, [&](int32_t token) { return token >= info_.vocabulary_size; });
  char* text = nullptr;
  size_t length = 0;
  client::call(quern_detokenize, handle(), known.data(), known.size(), flags, &text, &length);
  const client::Returned<char> owner(text);
  return {text, length};
}

}  // namespace quern::server
