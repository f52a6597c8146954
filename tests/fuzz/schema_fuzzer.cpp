// An input is a JSON schema, and perhaps bytes that choose the tokens of a reply to it.
#include <nlohmann/json.hpp>
#include <random>

#include "base/error.h"
#include "grammar/json_constraint.h"
#include "harness.h"

namespace {

std::vector<std::string> vocabulary() {
  std::vector<std::string> pieces = {"\":", "\",\"", "\"}", "\"]", "[{\"",    "},",       "\n  ",  "true",
                                     "12",  "e-",    "ab",  "é",   "\\ud83d", "\xF0\x9F", "\x80\""};
  for (int byte = 0; byte < 256; ++byte) pieces.emplace_back(1, static_cast<char>(byte));
  return pieces;
}

}  // namespace

void quern::fuzz::try_input(std::string_view input) {
  static const std::vector<std::string> pieces = vocabulary();
  static const auto trie = make_token_trie(std::vector<std::string_view>(pieces.begin(), pieces.end()));
  const std::vector<std::string_view> parts = split_parts(input);
  const std::string_view choices = parts.size() > 1 ? parts[1] : "";
  JsonConstraint constraint(parts[0], trie);

  std::minstd_rand random(input.size());
  std::string reply;
  for (size_t count = 0; count < 100 && !constraint.must_end(); ++count) {
    std::vector<float> logits(pieces.size());
    constraint.restrict(logits);
    std::vector<std::string_view> allowed;
    for (size_t id = 0; id < pieces.size(); ++id) {
      if (logits[id] == 0) allowed.emplace_back(pieces[id]);
    }
    require(!allowed.empty(), "a reply that need not end can go on");
    const size_t choice = count < choices.size() ? static_cast<uint8_t>(choices[count]) : random();
    const std::string_view piece = allowed[choice % allowed.size()];
    try {
      constraint.advance(piece);
    } catch (const Error&) {
      require(false, "an allowed token is taken");
    }
    reply += piece;
    require(!constraint.may_end() || nlohmann::json::accept(reply), "a reply that may end is JSON, in UTF-8");
  }
}
