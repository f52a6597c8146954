#include "client/handles.h"

namespace quern::client {

quern_tokenizer_info info_of(const Tokenizer& tokenizer) {
  quern_tokenizer_info info{sizeof info};
  call(quern_tokenizer_get_info, tokenizer.get(), &info);
  return info;
}

quern_model_info info_of(const Model& model) {
  quern_model_info info{sizeof info};
  call(quern_model_get_info, model.get(), &info);
  return info;
}

Context create_context(const Model& model, const quern_context_options& options) {
  return make<Context>(quern_context_create, model.get(), &options);
}

quern_context_options options_of(const Context& context) {
  quern_context_options options{sizeof options};
  call(quern_context_get_options, context.get(), &options);
  return options;
}

}  // namespace quern::client
