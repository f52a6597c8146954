// A module's runtime and its one model, behind requests in JSON.
#pragma once

#include <quern/speech.h>

#include <span>

#include "client/handles.h"
#include "web/events.h"

namespace quern::web {

class Session {
 public:
  json serve(const json& request, std::span<const float> samples);

 private:
  json load(const json& request);
  json load_text(const client::Source& source, quern_model_options options, int64_t context_tokens);
  json load_speech(const client::Source& source, const quern_model_options& options);
  client::Tokens prompt_of(const json& request) const;
  json generate(const json& request) const;
  void transcribe(const json& request, std::span<const float> samples) const;
  json bench(const json& request) const;
  json check(const json& request) const;
  void require_text_model() const;

  client::Runtime runtime_;
  client::Tokenizer tokenizer_;
  client::Model model_;
  client::Context context_;
  client::SpeechModel speech_;
  int32_t threads_ = 0;
};

}  // namespace quern::web
