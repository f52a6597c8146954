// The library, set up as the command line asks.
#pragma once

#include <quern/quern.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "cli/arguments.h"
#include "cli/console.h"
#include "client/handles.h"

namespace quern::cli {

using namespace client;

bool is_on_disk(std::string_view name);
// With or without its :QUANT. Any other is a hub name.
bool is_local_model(std::string_view model);
// A local model's name without its folder. A hub name stays whole.
std::string short_name(const std::string& model);

Runtime create_runtime(const Arguments& arguments, Console& console);
Source open_source(const Arguments& arguments, Console& console, uint32_t flags = 0);
Tokenizer load_tokenizer(const Source& source, Console& console,
                         const std::optional<std::string>& chat_template = {});
Tokens tokenize(const Tokenizer& tokenizer, std::string_view text, uint32_t flags);

// A model that should load, with its weights not read yet.
struct CheckedModel {
  Runtime runtime;
  Source source;
};

// Checks the device before any download, and the model before its tokenizer can fail for a lesser reason.
CheckedModel check_model(const Arguments& arguments, Console& console);
void note_device(const char* name, const char* description, std::string_view variant, Console& console);
// Frees the source, whose metadata is no longer needed, and says which device is in use. `context` is the
// largest that will be made.
Model load_model(CheckedModel checked, const Arguments& arguments, const quern_context_options& context,
                 Console& console);

// What the command line asks for.
quern_model_options model_options(const Arguments& arguments, Console& console);
quern_context_options context_options(const Arguments& arguments, Console& console);

// Shows nothing, but cancels the work when the user interrupts.
extern const quern_reporter silent_reporter;

// Appends `tokens` to sequence 0. `logits` gets a row for each, or is empty.
void evaluate(const Context& context, std::span<const int32_t> tokens, std::span<float> logits);

}  // namespace quern::cli
