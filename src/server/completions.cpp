// POST /v1/completions
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/json_string.h"
#include "server/limits.h"
#include "server/replies.h"

namespace quern::server {
namespace {

// Parts of characters would all be U+FFFD, and these are keys.
std::string token_key(const std::string& bytes) {
  if (is_valid_utf8(bytes)) return json_string(bytes);
  std::string spelled = "bytes:";
  for (const char byte : bytes) spelled += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
  return json_string(spelled);
}

// The chosen token is listed even if it is not among the likeliest.
std::string rivals_json(const TokenOdds& chosen) {
  std::vector<std::string_view> listed;
  std::string members;
  const auto add = [&](const TokenOdds& odds) {
    if (std::ranges::count(listed, odds.bytes) > 0) return;
    members += fmt::format("{}{}:{}", listed.empty() ? "" : ",", token_key(odds.bytes),
                           log_probability_json(odds.log_probability));
    listed.emplace_back(odds.bytes);
  };
  std::ranges::for_each(chosen.likeliest, add);
  add(chosen);
  return '{' + members + '}';
}

// `offset` counts the characters of the choice's tokens so far.
std::string completion_odds(const std::vector<TokenOdds>& tokens, int64_t& offset) {
  std::vector<std::string> keys;
  std::vector<std::string> values;
  std::vector<std::string> rivals;
  std::vector<int64_t> offsets;
  for (const TokenOdds& odds : tokens) {
    keys.push_back(token_key(odds.bytes));
    values.push_back(log_probability_json(odds.log_probability));
    rivals.push_back(rivals_json(odds));
    offsets.push_back(offset);
    offset += std::ranges::count_if(odds.bytes, [](char byte) { return (byte & 0xC0) != 0x80; });
  }
  return fmt::format(R"({{"tokens":[{}],"token_logprobs":[{}],"top_logprobs":[{}],"text_offset":[{}]}})",
                     fmt::join(keys, ","), fmt::join(values, ","), fmt::join(rivals, ","),
                     fmt::join(offsets, ","));
}

}  // namespace

Response completions_endpoint(const std::shared_ptr<Visit>& visit) {
  const Json body = parse_json(visit->read_body());
  Fields fields(body);
  const int64_t vocabulary_size = visit->model.facts().vocabulary_size;
  Plan plan = read_plan(fields, *visit);
  constexpr int64_t usual_length = 16;  // the API's default, for this endpoint alone
  if (fields.find("max_tokens") == nullptr && plan.max_tokens < 0) plan.max_tokens = usual_length;
  plan.likeliest = fields.integer("logprobs", 0, std::min(most_likeliest, vocabulary_size));
  const bool echoes = fields.flag("echo").value_or(false);
  if (echoes && plan.likeliest)
    refuse("echo", "quern gives no log-probabilities of a prompt: leave out echo or logprobs");
  fields.lacks("best_of", std::to_string(plan.choices));
  fields.lacks("suffix", R"("")");
  std::vector<Input> prompts = read_inputs(fields, "prompt", most_choices, vocabulary_size);
  fields.finish();

  Wording wording{"cmpl-", "text_completion", "text_completion"};
  const Vocabulary& vocabulary = visit->model.vocabulary();
  for (Input& prompt : prompts) {
    try {
      if (prompt.text) prompt.tokens = vocabulary.encode(*prompt.text, QUERN_ADD_SPECIAL);
    } catch (const Error& error) {
      blame(prompt.param, error);
    }
    if (echoes)
      wording.echoes.push_back(prompt.text ? *prompt.text
                                           : vocabulary.decode(prompt.tokens, QUERN_SKIP_CONTROL));
  }
  wording.members = [has_odds = plan.likeliest.has_value(), offsets = std::vector<int64_t>(most_choices)](
                        size_t index, const Delta& delta) mutable {
    return fmt::format(R"("text":{},"logprobs":{})", json_string(delta.content),
                       has_odds ? completion_odds(delta.odds, offsets[index]) : "null");
  };
  return reply_to(visit, std::move(plan), std::move(prompts), std::move(wording));
}

}  // namespace quern::server
