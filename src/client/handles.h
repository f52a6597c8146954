// The C API with owning handles, and its failures as exceptions.
#pragma once

#include <quern/batch.h>
#include <quern/embed.h>
#include <quern/quern.h>
#include <quern/speech.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "base/error.h"

namespace quern::client {

template <auto release>
struct Release {
  void operator()(auto* handle) const { release(handle); }
};

using Runtime = std::unique_ptr<quern_runtime, Release<quern_runtime_free>>;
using Source = std::unique_ptr<quern_source, Release<quern_source_free>>;
using Tokenizer = std::unique_ptr<quern_tokenizer, Release<quern_tokenizer_free>>;
using Model = std::unique_ptr<quern_model, Release<quern_model_free>>;
using Context = std::unique_ptr<quern_context, Release<quern_context_free>>;
using Batcher = std::unique_ptr<quern_batcher, Release<quern_batcher_free>>;
using Job = std::unique_ptr<quern_job, Release<quern_job_free>>;
using Embedder = std::unique_ptr<quern_embedder, Release<quern_embedder_free>>;
using SpeechModel = std::unique_ptr<quern_speech_model, Release<quern_speech_model_free>>;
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

// Calls a function whose last arguments are the tokens, their count and the error.
template <class Function, class... Args>
Tokens tokens_from(Function function, Args... args) {
  int32_t* tokens = nullptr;
  size_t count = 0;
  call(function, args..., &tokens, &count);
  const Returned<int32_t> owner(tokens);
  return {tokens, tokens + count};
}

quern_tokenizer_info info_of(const Tokenizer& tokenizer);
quern_model_info info_of(const Model& model);
quern_embedder_info info_of(const Embedder& embedder);
quern_speech_model_info info_of(const SpeechModel& model);
Context create_context(const Model& model, const quern_context_options& options);
quern_context_options options_of(const Context& context);

}  // namespace quern::client
