// Runs a request's choices, and answers with them whole or as a stream of events.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "server/choice.h"

namespace quern::server {

// What differs between chat and plain completions.
struct Wording {
  const char* id_prefix;
  const char* object;
  const char* chunk_object;
  // A choice's members, besides "index" and "finish_reason". Each delta is given once, in order.
  std::function<std::string(size_t index, const Delta& delta)> members;
  std::string opening;              // if not empty, the members in each choice's first chunk
  std::vector<std::string> echoes;  // if not empty, what each prompt's replies start with
};

// A stream's status waits for its first token, so that a failure until then has its own.
Response reply_to(const std::shared_ptr<Visit>& visit, Plan plan, std::vector<Input> prompts,
                  Wording wording);

// As JSON, which has no infinity.
std::string log_probability_json(double value);

}  // namespace quern::server
