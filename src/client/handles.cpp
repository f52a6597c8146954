#include "client/handles.h"

namespace quern::client {
namespace {

template <class Handle, class Info>
Info filled_by(quern_status (*function)(const Handle*, Info*, quern_error**), const Handle* handle) {
  Info info{sizeof info};
  call(function, handle, &info);
  return info;
}

}  // namespace

quern_tokenizer_info info_of(const Tokenizer& tokenizer) {
  return filled_by(quern_tokenizer_get_info, tokenizer.get());
}

quern_model_info info_of(const Model& model) { return filled_by(quern_model_get_info, model.get()); }

quern_embedder_info info_of(const Embedder& embedder) {
  return filled_by(quern_embedder_get_info, embedder.get());
}

quern_speech_model_info info_of(const SpeechModel& model) {
  return filled_by(quern_speech_model_get_info, model.get());
}

Context create_context(const Model& model, const quern_context_options& options) {
  return make<Context>(quern_context_create, model.get(), &options);
}

quern_context_options options_of(const Context& context) {
  return filled_by(quern_context_get_options, context.get());
}

}  // namespace quern::client
