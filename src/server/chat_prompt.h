// A chat request's messages and tools, as the model's prompt.
#pragma once

#include "server/fields.h"
#include "server/plan.h"
#include "server/served_model.h"

namespace quern::server {

// It also fills in what the plan says of tools.
Input read_chat_prompt(Fields& fields, const ServedModel& model, Plan& plan);

}  // namespace quern::server
