#include "server/choice.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>

#include "base/json_string.h"

namespace quern::server {
namespace {

std::string end_of_prompt(const Vocabulary& vocabulary, std::span<const int32_t> tokens) {
  return vocabulary.decode(tokens.last(std::min<size_t>(tokens.size(), 24)));
}

Schema schema_of_names(std::span<const Tool> tools) {
  std::string names;
  for (const Tool& tool : tools) names += (names.empty() ? "" : ",") + json_string(tool.name);
  return {fmt::format(R"({{"enum":[{}]}})", names), "tool_choice"};
}

// Mistral's templates take no other kind.
std::string new_call_id() { return random_id(9); }

}  // namespace

std::string random_id(size_t size) {
  constexpr std::string_view signs = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
  std::random_device device;
  std::mt19937_64 random(uint64_t{device()} << 32 | device());
  std::string id(size, ' ');
  for (char& sign : id) sign = signs[random() % signs.size()];
  return id;
}

Choice::Choice(Visit& visit, const Plan& plan, const Input& prompt, int64_t number)
    : visit_(visit),
      plan_(plan),
      prompt_(prompt),
      vocabulary_(visit.model.vocabulary()),
      dialect_(visit.model.dialect()),
      sampling_(client::options_for(plan.sampling)),
      parser_(dialect_, {plan.tools, plan.allows_one_call, plan.format.has_value()},
              plan.is_chat ? end_of_prompt(vocabulary_, prompt.tokens) : "") {
  sampling_.seed += number;
  visit.check();
  const bool calls_at_once = plan.must_call && plan.tools.size() == 1;
  // Only a job checks a schema, and by the time that a later one starts, the status has been sent.
  if (number == 0 && !calls_at_once) {
    for (const Tool& tool : plan.tools) {
      visit.check();
      if (plan.must_call || tool.is_strict) start_job(prompt.tokens, &tool.parameters, false);
    }
    if (plan.format && !plan.tools.empty()) start_job(prompt.tokens, &*plan.format, false);
  }
  if (calls_at_once) {
    begin_call(plan.tools.front());
  } else if (plan.must_call) {
    const Schema names = schema_of_names(plan.tools);
    begin(Phase::tool_name, parser_.lead_in() + dialect_.calls->opening_for_name(), &names);
  } else if (plan.format && plan.tools.empty()) {
    begin_formatted();
  } else {
    begin(Phase::free, "", nullptr);
  }
}

Choice::Job Choice::start_job(const client::Tokens& tokens, const Schema* schema, bool has_stops) const {
  std::vector<const char*> stops(has_stops ? plan_.stop_strings.size() : 0);
  for (size_t index = 0; index < stops.size(); ++index) stops[index] = plan_.stop_strings[index].c_str();
  quern_generate_options options = sampling_;
  options.flags = (plan_.is_chat ? QUERN_NEW_TEXT : 0) | (plan_.ignores_end ? QUERN_IGNORE_END : 0) |
                  (plan_.likeliest ? QUERN_LOG_PROBABILITIES : 0) | (jobs_ > 0 ? QUERN_JOB_GOES_FIRST : 0);
  options.max_tokens = std::max<int64_t>(plan_.max_tokens - generated_, 0);
  options.stop_strings = stops.data();
  options.stop_string_count = stops.size();
  options.json_schema = schema != nullptr ? schema->json.c_str() : nullptr;
  options.biases = plan_.biases.data();
  options.bias_count = plan_.biases.size();
  options.likeliest_count = plan_.likeliest.value_or(0);
  try {
    return client::make<Job>(quern_job_start, visit_.engine->batcher.get(), tokens.data(), tokens.size(),
                             &options);
  } catch (const Error& error) {
    const bool is_prompts = schema == nullptr || tokens.empty() || error.code() == Code::context_full;
    blame(is_prompts ? prompt_.param : schema->param, error);
  }
}

// A later job's prompt is mostly in the cache. It starts before the last is freed, so as to get that one's
// slot.
void Choice::begin(Phase phase, const std::string& opening, const Schema* schema) {
  phase_ = phase;
  client::Tokens tokens = prompt_.tokens;
  if (!opening.empty()) std::ranges::copy(vocabulary_.encode(opening), std::back_inserter(tokens));
  const bool is_full = jobs_ > 0 && std::ssize(tokens) > visit_.model.facts().context_tokens;
  if (jobs_ == 0 && plan_.max_tokens == 0) start_job(tokens, schema, false);  // for its checks
  if (is_full || generated_ == plan_.max_tokens) return end(true);
  job_ = start_job(tokens, schema, phase == Phase::free || phase == Phase::formatted);
  ++jobs_;
}

void Choice::begin_call(const Tool& tool) {
  delta.calls.push_back({calls_++, new_call_id(), tool.name});
  begin(Phase::arguments, parser_.lead_in() + dialect_.calls->opening(tool.name), &tool.parameters);
}

void Choice::begin_formatted() {
  std::string opening = plan_.is_chat ? parser_.lead_in() : "";
  if (plan_.is_chat && dialect_.has_channels()) opening += channel::answer;
  begin(Phase::formatted, opening, plan_.format ? &*plan_.format : nullptr);
}

bool Choice::advance(double seconds) {
  constexpr int most_at_once = 1024;  // or a fast model would keep its tokens from being sent
  int taken = 0;
  for (; job_ && taken < most_at_once; ++taken) {
    int32_t state = QUERN_JOB_PENDING;
    quern_token_event event{sizeof event};
    try {
      client::call(quern_job_next, job_.get(), taken == 0 ? seconds : 0, &state, &event);
    } catch (const Error& error) {
      if (error.code() != Code::invalid_argument) throw;
      blame(phase_ == Phase::formatted ? "response_format" : "tools", error);  // no token fits the schema
    }
    if (state == QUERN_JOB_PENDING) break;
    state == QUERN_JOB_TOKEN ? take(event) : end_phase();
  }
  return taken > 0;
}

void Choice::take(const quern_token_event& event) {
  ++generated_;
  note_cached(event.reused_tokens);
  std::string_view text(event.text, event.length);
  if (plan_.likeliest && phase_ != Phase::tool_name) note_odds(event);
  if (phase_ == Phase::tool_name) {
    tool_name_ += text;
  } else if (phase_ == Phase::arguments) {
    if (!has_arguments_) text.remove_prefix(std::min(text.find('{'), text.size()));
    if (text.empty()) return;
    has_arguments_ = true;
    if (delta.calls.empty()) delta.calls.push_back({calls_ - 1});
    delta.calls.back().arguments += text;
  } else if (phase_ == Phase::free && plan_.is_chat) {
    parse(event);
    follow_parser();
  } else {
    delta.content += text;
  }
}

void Choice::note_cached(int64_t tokens) {
  if (jobs_ == 1) cached_ = std::min<int64_t>(tokens, std::ssize(prompt_.tokens));
}

void Choice::note_odds(const quern_token_event& event) {
  if (!plan_.ignores_end && vocabulary_.is_hidden(event.token)) return;
  TokenOdds odds{vocabulary_.bytes_of(event.token), event.log_probability};
  for (size_t rank = 0; rank < event.likeliest_count; ++rank) {
    odds.likeliest.push_back(
        {vocabulary_.bytes_of(event.likeliest_tokens[rank]), event.likeliest_log_probabilities[rank]});
  }
  delta.odds.push_back(std::move(odds));
}

// Spells out the markers that are control tokens. Text before one comes late if it might begin a stop string.
void Choice::parse(const quern_token_event& event) {
  const bool may_lag = !plan_.stop_strings.empty();
  if (may_lag) parsed_tokens_.push_back(event.token);
  for (const auto& [token, marker] : dialect_.hidden_markers) {
    if (token != event.token) continue;
    early_markers_.emplace_back(
        may_lag ? vocabulary_.decode(parsed_tokens_, QUERN_SKIP_CONTROL).size() : parsed_bytes_, marker);
  }
  std::string_view text(event.text, event.length);
  const size_t end = parsed_bytes_ + text.size();
  for (; !early_markers_.empty() && early_markers_.front().first <= end; early_markers_.pop_front()) {
    const size_t before = std::max(early_markers_.front().first, parsed_bytes_) - parsed_bytes_;
    parser_.push(text.substr(0, before));
    parser_.push(early_markers_.front().second);
    text.remove_prefix(before);
    parsed_bytes_ += before;
  }
  parser_.push(text);
  parsed_bytes_ = end;
}

void Choice::follow_parser() {
  ReplyParser::Output output = std::exchange(parser_.output, {});
  delta.reasoning += output.reasoning;
  delta.content += output.content;
  for (WrittenCall& call : output.calls)
    delta.calls.push_back({calls_++, new_call_id(), call.tool->name, std::move(call.arguments)});
  switch (parser_.halt()) {
    case ReplyParser::Halt::none: return;
    case ReplyParser::Halt::last_call: return end(false);
    case ReplyParser::Halt::content: return calls_ > 0 ? end(false) : begin_formatted();
    case ReplyParser::Halt::strict_call: return begin_call(*parser_.strict_tool());
  }
}

void Choice::end_phase() {
  quern_generate_result result{sizeof result};
  client::call(quern_job_get_result, job_.get(), &result);
  note_cached(result.reused_tokens);
  const bool is_cut_short =
      result.finish == QUERN_FINISH_MAX_TOKENS || result.finish == QUERN_FINISH_CONTEXT_FULL;
  if (phase_ == Phase::free && plan_.is_chat) {
    parser_.finish();
    follow_parser();
    if (parser_.halt() != ReplyParser::Halt::none) return;
    if (plan_.format && calls_ == 0 && result.finish == QUERN_FINISH_END_OF_REPLY) return begin_formatted();
  } else if (phase_ == Phase::tool_name && !is_cut_short) {
    for (const Tool& tool : plan_.tools) {
      if (parse_json(tool_name_) == tool.name) return begin_call(tool);
    }
    fail(Code::internal, "the schema of the tools' names has let {} through", tool_name_);
  }
  end(is_cut_short);
}

void Choice::end(bool is_cut_short) {
  job_.reset();
  finish_reason_ = is_cut_short ? "length" : calls_ > 0 ? "tool_calls" : "stop";
}

}  // namespace quern::server
