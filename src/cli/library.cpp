#include "cli/library.h"

#include "base/file.h"
#include "cli/terminal.h"

namespace quern::cli {

const quern_reporter silent_reporter{
    .size = sizeof(quern_reporter),
    .on_progress = [](void*, const char*, uint64_t, uint64_t) { return interrupted() ? 0 : 1; }};

bool is_on_disk(std::string_view name) {
  std::error_code ignored;
  return exists(path_from_utf8(name), ignored);
}

bool is_local_model(std::string_view model) {
  return is_on_disk(model) || is_on_disk(model.substr(0, model.rfind(':')));
}

std::string short_name(const std::string& model) {
  if (!is_local_model(model)) return model;
  const size_t quant = is_on_disk(model) ? model.size() : model.rfind(':');
  std::error_code ignored;
  const Path path = absolute(path_from_utf8(model.substr(0, quant)), ignored).lexically_normal();
  return to_utf8((path.has_filename() ? path : path.parent_path()).filename()) + model.substr(quant);
}

Runtime create_runtime(const Arguments& arguments, Console& console) {
  const quern_runtime_options options{
      .size = sizeof options,
      .reporter = console.reporter(),
      .disable = arguments.disable.empty() ? nullptr : arguments.disable.c_str(),
      .profile = arguments.profile};
  return make<Runtime>(quern_runtime_create, &options);
}

Source open_source(const Arguments& arguments, Console& console, uint32_t flags) {
  const quern_source_options options{sizeof options, console.reporter(), flags,
                                     arguments.type ? arguments.type->c_str() : nullptr};
  auto source = make<Source>(quern_source_open, arguments.model.c_str(), &options);
  const quern_adapter_options steering{sizeof steering, console.reporter(), arguments.steered_layers.front(),
                                       arguments.steered_layers.back()};
  for (const auto& [name, scale] : arguments.adapters)
    source = make<Source>(quern_source_adapt, source.get(), name.c_str(), scale, &steering);
  return source;
}

Tokenizer load_tokenizer(const Source& source, Console& console,
                         const std::optional<std::string>& chat_template) {
  const quern_tokenizer_options options{sizeof options, console.reporter(),
                                        chat_template ? chat_template->c_str() : nullptr};
  return make<Tokenizer>(quern_tokenizer_load, source.get(), &options);
}

Tokens tokenize(const Tokenizer& tokenizer, std::string_view text, uint32_t flags) {
  Tokens tokens = tokens_from(quern_tokenize, tokenizer.get(), text.data(), text.size(), flags);
  check_interruption();
  return tokens;
}

CheckedModel check_model(const Arguments& arguments, Console& console) {
  Runtime runtime = create_runtime(arguments, console);
  // The best device may be a GPU, and one that is to get no layers must be left alone.
  if (!arguments.device.empty() || arguments.gpu_layers != QUERN_NO_LAYERS)
    call(quern_runtime_check_device, runtime.get(), arguments.device.c_str());
  Source source = open_source(arguments, console);
  call(quern_source_check, source.get());
  return {std::move(runtime), std::move(source)};
}

void note_device(const char* name, const char* description, std::string_view variant, Console& console) {
  console.note("device: {} ({}{}{})", name, description, variant.empty() ? "" : ", ", variant);
}

Model load_model(CheckedModel checked, const Arguments& arguments, const quern_context_options& context,
                 Console& console) {
  quern_model_options options = model_options(arguments, console);
  options.context = &context;
  auto model = make<Model>(quern_model_load, checked.runtime.get(), checked.source.get(), &options);
  checked.source.reset();
  const quern_model_info info = info_of(model);
  note_device(info.device, info.device_description, info.device_variant, console);
  return model;
}

quern_model_options model_options(const Arguments& arguments, Console& console) {
  return {.size = sizeof(quern_model_options),
          .reporter = console.reporter(),
          .threads = arguments.threads,
          .device = arguments.device.c_str(),
          .gpu_layers = arguments.gpu_layers,
          .gpu_memory = arguments.gpu_memory,
          .cache_type = arguments.cache_type.c_str(),
          .flags = arguments.cpu_experts ? uint64_t{QUERN_CPU_EXPERTS} : 0};
}

quern_context_options context_options(const Arguments& arguments, Console& console) {
  return {.size = sizeof(quern_context_options),
          .reporter = console.reporter(),
          .context_tokens = arguments.context_tokens,
          .batch_tokens = arguments.batch_tokens,
          .threads = arguments.threads};
}

void evaluate(const Context& context, std::span<const int32_t> tokens, std::span<float> logits) {
  const std::vector<uint8_t> wanted(tokens.size(), logits.empty() ? 0 : 1);
  const quern_batch batch{.size = sizeof batch,
                          .reporter = &silent_reporter,
                          .count = tokens.size(),
                          .tokens = tokens.data(),
                          .wants_logits = wanted.data(),
                          .logits = logits.data(),
                          .logits_capacity = logits.size()};
  call(quern_evaluate, context.get(), &batch);
}

}  // namespace quern::cli
