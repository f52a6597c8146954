#include "python/loading.h"

namespace quern::python {

Loading::Loading(nb::handle request, Call& call)
    : name_(as_c_string(nb::cast<nb::bytes>(request.attr("name")), "the model's name")),
      device_(as_c_string(nb::cast<nb::str>(request.attr("device")), "device")),
      cache_type_(as_c_string(nb::cast<nb::str>(request.attr("cache_type")), "cache_type")) {
  const auto number = [&](const char* name) { return nb::cast<int64_t>(request.attr(name)); };
  context = {.size = sizeof context,
             .reporter = call.reporter(),
             .context_tokens = number("context_tokens"),
             .sequences = static_cast<int32_t>(number("parallel")),
             .threads = static_cast<int32_t>(number("threads"))};
  const auto layers = nb::cast<std::optional<int64_t>>(request.attr("gpu_layers"));
  model = {.size = sizeof model,
           .reporter = call.reporter(),
           .threads = context.threads,
           .device = device_.c_str(),
           .gpu_layers = layers == 0 ? int64_t{QUERN_NO_LAYERS} : layers.value_or(0),
           .gpu_memory = number("gpu_memory"),
           .context = &context,
           .cache_type = cache_type_.c_str()};
}

void Loading::open() {
  const quern_runtime_options runtime_options{sizeof runtime_options, model.reporter};
  runtime = client::make<client::Runtime>(quern_runtime_create, &runtime_options);
  // A GPU that is to get no layers must be left alone.
  if (!device_.empty() || model.gpu_layers != QUERN_NO_LAYERS)
    client::call(quern_runtime_check_device, runtime.get(), model.device);
  const quern_source_options options{sizeof options, model.reporter};
  source = client::make<client::Source>(quern_source_open, name_.c_str(), &options);
  client::call(quern_source_check, source.get());
}

client::Tokenizer Loading::load_tokenizer() const {
  const quern_tokenizer_options options{sizeof options, model.reporter};
  return client::make<client::Tokenizer>(quern_tokenizer_load, source.get(), &options);
}

}  // namespace quern::python
