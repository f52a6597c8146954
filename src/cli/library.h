// The C API with owning handles, and its failures as exceptions.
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

namespace quern::cli {

template <auto release>
struct Release {
  void operator()(auto* handle) const { release(handle); }
};

using Runtime = std::unique_ptr<quern_runtime, Release<quern_runtime_free>>;
using Source = std::unique_ptr<quern_source, Release<quern_source_free>>;
using Tokenizer = std::unique_ptr<quern_tokenizer, Release<quern_tokenizer_free>>;
using Model = std::unique_ptr<quern_model, Release<quern_model_free>>;
using Context = std::unique_ptr<quern_context, Release<quern_context_free>>;
template <class T>
using Returned = std::unique_ptr<T, Release<quern_free>>;

using Tokens = std::vector<int32_t>;

// Calls a function whose last argument is the error.
template <class Function, class... Args>
void call(Function function, Args... args) {
  quern_error* error = nullptr;
  const quern_status status = function(args..., &error);
  const std::unique_ptr<quern_error, Release<quern_error_free>> owner(error);
  if (status != QUERN_OK) throw Error(static_cast<Code>(status), quern_error_message(error));
}

// Calls a function whose last arguments are the result and the error.
template <class Handle, class Function, class... Args>
Handle make(Function function, Args... args) {
  typename Handle::pointer result = nullptr;
  call(function, args..., &result);
  return Handle(result);
}

Runtime create_runtime(const Arguments& arguments, Console& console);
Source open_source(const Arguments& arguments, Console& console, uint32_t flags = 0);
Tokenizer load_tokenizer(const Source& source, Console& console,
                         const std::optional<std::string>& chat_template = {});
quern_tokenizer_info info_of(const Tokenizer& tokenizer);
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
quern_model_info info_of(const Model& model);

// What the command line asks for.
quern_model_options model_options(const Arguments& arguments, Console& console);
quern_context_options context_options(const Arguments& arguments, Console& console);
Context create_context(const Model& model, const quern_context_options& options);
quern_context_options options_of(const Context& context);

// Shows nothing, but cancels the work when the user interrupts.
extern const quern_reporter silent_reporter;

// Appends `tokens` to sequence 0. `logits` gets a row for each, or is empty.
void evaluate(const Context& context, std::span<const int32_t> tokens, std::span<float> logits);

}  // namespace quern::cli
