// POST /v1/chat/completions
#include <nlohmann/json.hpp>

#include "base/json_string.h"
#include "server/chat_prompt.h"
#include "server/limits.h"
#include "server/replies.h"

namespace quern::server {
namespace {

template <class Items, class Word>
std::string json_array(const Items& items, Word word) {
  std::string text = "[";
  for (const auto& item : items) text += (text.size() > 1 ? "," : "") + word(item);
  return text + ']';
}

std::string token_members(const TokenOdds& odds) {
  return fmt::format(R"("token":{},"logprob":{},"bytes":{})", json_string(odds.bytes),
                     log_probability_json(odds.log_probability), json_array(odds.bytes, [](char byte) {
                       return std::to_string(static_cast<uint8_t>(byte));
                     }));
}

std::string chat_odds(const std::vector<TokenOdds>& tokens) {
  const auto rival = [](const TokenOdds& odds) { return '{' + token_members(odds) + '}'; };
  const auto chosen = [&](const TokenOdds& odds) {
    return fmt::format(R"({{{},"top_logprobs":{}}})", token_members(odds), json_array(odds.likeliest, rival));
  };
  return fmt::format(R"({{"content":{},"refusal":null}})", json_array(tokens, chosen));
}

std::string call_json(const CallDelta& call, bool is_streamed) {
  const std::string index = is_streamed ? fmt::format(R"("index":{},)", call.index) : "";
  if (call.id.empty())
    return fmt::format(R"({{{}"function":{{"arguments":{}}}}})", index, json_string(call.arguments));
  return fmt::format(R"({{{}"id":"{}","type":"function","function":{{"name":"{}","arguments":{}}}}})", index,
                     call.id, call.name, json_string(call.arguments));
}

std::string chat_members(const Delta& delta, bool is_streamed, bool has_odds) {
  std::string message = is_streamed ? "" : R"("role":"assistant","refusal":null)";
  const auto add = [&](std::string_view name, const std::string& value) {
    message.append(message.empty() ? "\"" : ",\"").append(name).append("\":").append(value);
  };
  if (!delta.content.empty()) {
    add("content", json_string(delta.content));
  } else if (!is_streamed) {
    add("content", delta.calls.empty() ? R"("")" : "null");
  }
  if (!delta.reasoning.empty()) add("reasoning_content", json_string(delta.reasoning));
  if (!delta.calls.empty())
    add("tool_calls",
        json_array(delta.calls, [&](const CallDelta& call) { return call_json(call, is_streamed); }));
  const bool shows_odds = has_odds && !(is_streamed && delta.odds.empty());
  return fmt::format(R"("{}":{{{}}},"logprobs":{})", is_streamed ? "delta" : "message", message,
                     shows_odds ? chat_odds(delta.odds) : "null");
}

void read_chat_options(Fields& fields, Plan& plan, int64_t vocabulary_size) {
  plan.is_chat = true;
  if (const auto most = fields.integer("max_completion_tokens", 0, INT64_MAX)) {
    if (fields.find("max_tokens") != nullptr && plan.max_tokens != *most)
      refuse("max_tokens", "max_tokens and max_completion_tokens differ: give one of them");
    plan.max_tokens = *most;
  }
  const int64_t likeliest =
      fields.integer("top_logprobs", 0, std::min(most_likeliest, vocabulary_size)).value_or(0);
  if (fields.flag("logprobs").value_or(false)) plan.likeliest = likeliest;
  if (likeliest > 0 && !plan.likeliest) refuse("top_logprobs", "top_logprobs needs logprobs to be true");

  for (const char* name : {"audio", "functions", "function_call", "moderation", "web_search_options"})
    fields.lacks(name);
  fields.lacks("store", "false");
  fields.lacks("modalities", R"(["text"])");
  fields.lacks("verbosity", R"("medium")");
  fields.word("service_tier", {"auto", "default"});
  fields.skip({"metadata", "safety_identifier", "prediction", "prompt_cache_key", "prompt_cache_retention",
               "prompt_cache_options"});
}

}  // namespace

Response chat_endpoint(const std::shared_ptr<Visit>& visit) {
  const Json body = parse_json(visit->read_body());
  Fields fields(body);
  Plan plan = read_plan(fields, *visit);
  read_chat_options(fields, plan, visit->model.facts().vocabulary_size);
  std::vector<Input> prompts = {read_chat_prompt(fields, visit->model, plan)};
  fields.finish();

  Wording wording{"chatcmpl-", "chat.completion", "chat.completion.chunk"};
  wording.members = [is_streamed = plan.is_streamed, has_odds = plan.likeliest.has_value()](
                        size_t, const Delta& delta) { return chat_members(delta, is_streamed, has_odds); };
  wording.opening = R"("delta":{"role":"assistant","content":""},"logprobs":null)";
  return reply_to(visit, std::move(plan), std::move(prompts), std::move(wording));
}

}  // namespace quern::server
