#include "client/embedding.h"

#include <algorithm>

namespace quern::client {

bool cut_to_fit(Tokens& tokens, int64_t most, const Tokenizer& tokenizer) {
  if (std::ssize(tokens) <= most) return true;
  const Tokens around = tokens_from(quern_tokenize, tokenizer.get(), "", 0, QUERN_ADD_SPECIAL);
  const int64_t closing = std::max<int64_t>(std::ssize(around) - info_of(tokenizer).adds_bos, 0);
  if (closing >= most) return false;
  tokens.erase(tokens.begin() + most - closing, tokens.end() - closing);
  return true;
}

}  // namespace quern::client
