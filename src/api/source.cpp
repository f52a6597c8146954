#include <algorithm>
#include <cmath>

#include "adapt/adapted_source.h"
#include "api/boundary.h"
#include "api/describe.h"
#include "api/handles.h"
#include "api/model_name.h"
#include "api/task.h"
#include "base/resources.h"
#include "convert/experts_apart.h"
#include "convert/quantised_source.h"
#include "formats/gguf.h"
#include "formats/gguf_writer.h"
#include "formats/safetensors.h"
#include "import/import.h"
#include "import/whisper.h"
#include "speech/whisper_vocabulary.h"
#include "text/spelling.h"

using namespace quern;
using namespace quern::api;

namespace {

// A checkpoint's tensors, with the metadata that a GGUF file has for its tokenizer.
class WithVocabulary final : public TensorSource {
 public:
  WithVocabulary(std::shared_ptr<const TensorSource> source, Vocabulary vocabulary, const Reporter& reporter)
      : source_(std::move(source)), metadata_(source_->metadata()) {
    const auto all = source_->tensors();
    const auto embedding = std::ranges::find(all, "token_embd.weight", &TensorInfo::name);
    const int64_t rows = embedding == all.end() ? std::ssize(vocabulary.tokens) : embedding->rows();
    write_vocabulary(std::move(vocabulary), rows, metadata_, reporter);
  }

  const Metadata& metadata() const override { return metadata_; }
  std::span<const TensorInfo> tensors() const override { return source_->tensors(); }
  Bytes read(size_t index, int64_t first_row, int64_t row_count) const override {
    return source_->read(index, first_row, row_count);
  }

 private:
  std::shared_ptr<const TensorSource> source_;
  Metadata metadata_;
};

std::shared_ptr<const TensorSource> with_whisper_tokens(std::shared_ptr<const TensorSource> source,
                                                        std::vector<std::string> tokens,
                                                        const Reporter& reporter) {
  if (tokens.empty()) return source;
  Vocabulary vocabulary = whisper_vocabulary(std::move(tokens), read_whisper_info(*source).tokens);
  return std::make_shared<WithVocabulary>(std::move(source), std::move(vocabulary), reporter);
}

std::shared_ptr<const TensorSource> open_file(const Path& path, const Reporter& reporter) {
  if (!is_whisper_bin(path)) return open_gguf(path);
  WhisperBin file = open_whisper_bin(path);
  for (std::string& token : file.tokens) token = to_byte_alphabet(token);
  return with_whisper_tokens(std::move(file.model), std::move(file.tokens), reporter);
}

void open_folder(quern_source& source, const Reporter& reporter) {
  try {
    source.stored = import_folder(source.path);
    if (source.stored->metadata().string("general.architecture") == "whisper") {
      source.stored = with_whisper_tokens(source.stored, whisper_folder_tokens(source.path), reporter);
    }
  } catch (const Error& failure) {
    if (failure.code() != Code::not_found && failure.code() != Code::unsupported) throw;
    source.no_tensors = failure;
    try {
      source.stored = open_safetensors(source.path);
    } catch (const Error&) {
      if (!folder_has_vocabulary(source.path)) throw Error(failure);
    }
  }
}

Error no_model_in(const Path& path, std::string_view content, std::string_view option) {
  return Error(
      Code::unsupported,
      fmt::format("{} holds {}, and no model: name the model that it was made for, and give this with {}",
                  to_utf8(path), content, option));
}

// Quantising follows an architecture's rules, and a file that is written should run.
void check_unless_vocabulary(const quern_source& source) {
  if (source.is_folder || !source.stored->tensors().empty()) workload_of(*source.stored);
}

quern_source open_source(const ModelLocation& location, bool needs_weights, const Reporter& reporter) {
  std::error_code ignored;
  quern_source source{location.path, is_directory(location.path, ignored)};
  if (source.is_folder && !needs_weights) {
    source.no_tensors =
        Error(Code::invalid_argument, "the source has no weights: open it without QUERN_TOKENIZER_ONLY");
  } else if (source.is_folder) {
    open_folder(source, reporter);
  } else if (source.path.filename() == "adapter_model.safetensors") {
    source.stored = open_safetensors(source.path);
    source.no_tensors = no_model_in(source.path, "an adapter", "--lora");
  } else if (source.path.extension() == ".safetensors") {
    source.stored = open_safetensors(source.path);
    source.no_tensors = Error(
        Code::unsupported,
        fmt::format(
            "{} is neither its folder's model.safetensors nor a shard in use: put it, as model.safetensors, "
            "into a folder with the model's config.json and tokenizer",
            to_utf8(source.path)));
  } else {
    source.stored = open_file(source.path, reporter);
    const Metadata& metadata = source.stored->metadata();
    if (metadata.string("adapter.type") == "lora")
      source.no_tensors = no_model_in(source.path, "an adapter", "--lora");
    if (metadata.string("general.architecture") == "controlvector")
      source.no_tensors = no_model_in(source.path, "a control vector", "--control-vector");
  }
  if (source.no_tensors && needs_weights && location.mix != nullptr) throw Error(*source.no_tensors);
  if (source.no_tensors) return source;
  source.requested = source.stored;
  if (location.mix != nullptr && needs_weights) {
    check_unless_vocabulary(source);
    source.stored = with_experts_apart(source.stored);  // or else reading one half would quantise both
    source.requested = quantised(source.stored, *location.mix, reporter);
    source.mix = location.mix;
  }
  source.unadapted = source.requested;
  return source;
}

// Adapters are merged before any quantising, which would otherwise round twice.
std::shared_ptr<const TensorSource> tensors_to_write(const quern_source& source, const Reporter& reporter) {
  if (source.changes && !source.changes->directions.empty()) {
    fail(Code::invalid_argument,
         "a control vector cannot be merged into a model's file: give it when the model is run");
  }
  if (!source.changes)
    return source.mix != nullptr ? source.tensors()
                                 : with_experts_apart(with_exact_tensors(source.tensors()));
  if (source.mix == nullptr)
    return with_experts_apart(adapted(with_exact_tensors(source.stored), source.changes, Merging::all));
  return quantised(adapted(source.stored, source.changes, Merging::exactly), *source.mix, reporter);
}

std::vector<Path> files_of(const quern_source& source) {
  if (!source.is_folder)
    return is_whisper_bin(source.path) ? std::vector{source.path} : gguf_files(source.path);
  std::vector<Path> files = safetensors_files(source.path);
  for (const Path& file : std::filesystem::directory_iterator(source.path)) {
    if (file.extension() == ".json" || file.extension() == ".jinja") files.push_back(file);
  }
  return files;
}

}  // namespace

quern_status quern_source_open(const char* name, const quern_source_options* options, quern_source** source,
                               quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(source, "source");
    const auto given = read_struct(options, "options");
    const Reporter reporter = reporter_from(given.reporter);
    check_flags(given.flags, QUERN_TOKENIZER_ONLY);
    const bool needs_weights = (given.flags & QUERN_TOKENIZER_ONLY) == 0;
    const Mix* type = given.type != nullptr ? &mix_named(given.type) : nullptr;  // before any download
    ModelLocation location = locate_model(required(name, "name"), needs_weights, reporter);
    if (type != nullptr) location.mix = type;
    result = new quern_source(open_source(location, needs_weights, reporter));
  });
}

quern_status quern_source_adapt(const quern_source* source, const char* name, float scale,
                                const quern_adapter_options* options, quern_source** result,
                                quern_error** error) {
  return guarded(error, [&] {
    auto& made = cleared(result, "result");
    const auto given = read_struct(options, "options");
    if (!std::isfinite(scale)) fail(Code::invalid_argument, "scale is {}: give a finite number", scale);
    if (given.first_layer < 0 || (given.last_layer != 0 && given.last_layer < given.first_layer)) {
      fail(Code::invalid_argument,
           "layers {} to {} are no range: give the first and the last, or zeros for all", given.first_layer,
           given.last_layer);
    }
    quern_source changed = *required(source, "source");
    workload_of(*changed.tensors());
    changed.adapters.push_back(locate_adapter(required(name, "name"), reporter_from(given.reporter)));
    auto changes = std::make_shared<Changes>(changed.changes ? *changed.changes : Changes());
    add_adapter(changed.adapters.back(),
                {scale, given.first_layer,
                 given.last_layer == 0 ? std::nullopt : std::optional<int64_t>(given.last_layer)},
                *changed.stored, *changes);
    changed.changes = changes;
    changed.requested = adapted(changed.unadapted, changes, Merging::little);
    made = new quern_source(std::move(changed));
  });
}

void quern_source_free(quern_source* source) { delete source; }

quern_status quern_source_check(const quern_source* source, quern_error** error) {
  return guarded(error, [&] { workload_of(*required(source, "source")->tensors()); });
}

quern_status quern_source_get_task(const quern_source* source, int32_t* task, quern_error** error) {
  static_assert(static_cast<int>(Task::embedding) == QUERN_TASK_EMBEDDING);
  return guarded(error, [&] {
    auto& result = cleared(task, "task");
    result = static_cast<int32_t>(task_of(*required(source, "source")->tensors()));
  });
}

quern_status quern_source_describe(const quern_source* source, char** json, quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(json, "json");
    const bool as_stored = required(source, "source")->no_tensors && source->stored;
    result = hand_over(describe(as_stored ? *source->stored : *source->tensors()));
  });
}

quern_status quern_source_convert(const quern_source* source, const char* path,
                                  const quern_convert_options* options, quern_error** error) {
  return guarded(error, [&] {
    const Path target = path_from_utf8(required(path, "path"));
    const auto given = read_struct(options, "options");
    const Reporter reporter = reporter_from(given.reporter);
    const int threads = resolve_thread_count(given.threads);

    auto output = tensors_to_write(*required(source, "source"), reporter);
    if (is_one_of(target, files_of(*source)) || is_one_of(target, source->adapters)) {
      fail(Code::invalid_argument,
           "{} is one of the model's own files, which would be lost: name another output", path);
    }
    check_unless_vocabulary(*source);
    const bool needs_vocabulary =
        source->is_folder && task_of(*output) != Task::image && !has_vocabulary(output->metadata());
    if (needs_vocabulary && folder_has_vocabulary(source->path)) {
      output = std::make_shared<WithVocabulary>(output, vocabulary_from_folder(source->path), reporter);
    } else if (needs_vocabulary) {
      reporter.warn(fmt::format(
          "{} has no tokenizer.json, tokenizer.model or vocab.txt, so {} will take token ids but no text",
          to_utf8(source->path), path));
    }
    write_gguf(*output, target, threads, reporter);
  });
}
