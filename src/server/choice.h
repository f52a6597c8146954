// One reply in the making. That is one job, or a few in turn where only part of the reply has a schema.
#pragma once

#include <quern/batch.h>

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "server/plan.h"
#include "server/reply_parser.h"

namespace quern::server {

struct TokenOdds {
  std::string bytes;
  double log_probability = 0;
  std::vector<TokenOdds> likeliest;
};

struct CallDelta {
  size_t index = 0;
  std::string id;  // empty, as the name is, if this goes on with an earlier delta's call
  std::string name;
  std::string arguments;
};

// What a reply has gained. A stream takes it away at each turn, and otherwise it grows into the whole reply.
struct Delta {
  std::string content;
  std::string reasoning;
  std::vector<CallDelta> calls;
  std::vector<TokenOdds> odds;

  bool empty() const { return content.empty() && reasoning.empty() && calls.empty() && odds.empty(); }
};

// Letters and digits.
std::string random_id(size_t size);

class Choice {
 public:
  // A prompt or a schema that is at fault fails here. `number` is its place among its prompt's choices. The
  // arguments must outlive this.
  Choice(Visit& visit, const Plan& plan, const Input& prompt, int64_t number);

  // Takes the tokens that have come, and waits up to `seconds` for the first. Returns whether any had.
  bool advance(double seconds);

  const char* finish_reason() const { return finish_reason_; }  // null until then
  int64_t generated_tokens() const { return generated_; }
  int64_t cached_tokens() const { return cached_; }

  Delta delta;

 private:
  using Job = std::unique_ptr<quern_job, client::Release<quern_job_free>>;
  enum class Phase : uint8_t { free, tool_name, arguments, formatted };

  Job start_job(const client::Tokens& tokens, const Schema* schema, bool has_stops) const;
  void begin(Phase phase, const std::string& opening, const Schema* schema);
  void begin_call(const Tool& tool);
  void begin_formatted();

  void take(const quern_token_event& event);
  void note_cached(int64_t tokens);
  void note_odds(const quern_token_event& event);
  void parse(const quern_token_event& event);
  void follow_parser();
  void end_phase();
  void end(bool is_cut_short);

  const Visit& visit_;
  const Plan& plan_;
  const Input& prompt_;
  const Vocabulary& vocabulary_;
  const Dialect& dialect_;
  quern_generate_options sampling_;
  ReplyParser parser_;

  Job job_;
  Phase phase_ = Phase::free;
  int jobs_ = 0;
  std::string tool_name_;
  bool has_arguments_ = false;
  size_t calls_ = 0;
  int64_t generated_ = 0;
  int64_t cached_ = 0;
  const char* finish_reason_ = nullptr;

  client::Tokens parsed_tokens_;
  size_t parsed_bytes_ = 0;
  std::deque<std::pair<size_t, std::string_view>> early_markers_;  // and their places in the text
};

}  // namespace quern::server
