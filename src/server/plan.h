// What a request asks of each of its replies.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/sampling.h"
#include "server/fields.h"
#include "server/tool_calls.h"
#include "server/visit.h"

namespace quern::server {

struct Plan {
  int64_t choices = 1;  // for each prompt
  bool is_streamed = false;
  bool streams_usage = false;

  int64_t max_tokens = -1;  // no limit
  client::Sampling sampling;
  bool ignores_end = false;
  std::vector<std::string> stop_strings;
  std::vector<quern_logit_bias> biases;
  std::optional<int64_t> likeliest;  // if set, tokens come with log-probabilities, and so many others'
  std::optional<Schema> format;

  bool is_chat = false;
  std::vector<Tool> tools;  // that may be called
  bool must_call = false;
  bool allows_one_call = false;
};

// Reads the fields that chat and plain completions share.
Plan read_plan(Fields& fields, const Visit& visit);

}  // namespace quern::server
