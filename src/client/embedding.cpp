#include "client/embedding.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace quern::client {

bool cut_to_fit(Tokens& tokens, int64_t most, const Tokenizer& tokenizer) {
  if (std::ssize(tokens) <= most) return true;
  const Tokens around = tokens_from(quern_tokenize, tokenizer.get(), "", 0, QUERN_ADD_SPECIAL);
  const int64_t closing = std::max<int64_t>(std::ssize(around) - info_of(tokenizer).adds_bos, 0);
  if (closing >= most) return false;
  tokens.erase(tokens.begin() + most - closing, tokens.end() - closing);
  return true;
}

void require_finite(std::span<const float> vector, size_t text) {
  if (!std::ranges::all_of(vector, [](float value) { return std::isfinite(value); }))
    fail(Code::device, "the vector of text {} is not finite: `quern verify` finds the step at fault", text);
}

}  // namespace quern::client
