#include <algorithm>

#include "api/boundary.h"
#include "api/describe.h"
#include "api/handles.h"
#include "api/model_name.h"
#include "base/resources.h"
#include "convert/quantised_source.h"
#include "formats/gguf.h"
#include "formats/gguf_writer.h"
#include "import/import.h"

using namespace quern;
using namespace quern::api;

namespace {

bool has_tokenizer_file(const Path& folder) {
  std::error_code ignored;
  return exists(folder / "tokenizer.json", ignored);
}

// A folder's tensors, with the metadata that a GGUF file has for its tokenizer.
class WithVocabulary final : public TensorSource {
 public:
  WithVocabulary(std::shared_ptr<const TensorSource> source, const Vocabulary& vocabulary,
                 const Reporter& reporter)
      : source_(std::move(source)), metadata_(source_->metadata()) {
    const auto all = source_->tensors();
    const auto embedding = std::ranges::find(all, "token_embd.weight", &TensorInfo::name);
    const int64_t rows = embedding == all.end() ? std::ssize(vocabulary.tokens) : embedding->rows();
    write_vocabulary(vocabulary, rows, metadata_, reporter);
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

quern_source open_source(const ModelLocation& location, const Reporter& reporter) {
  std::error_code ignored;
  quern_source source{location.path, is_directory(location.path, ignored)};
  try {
    source.stored = source.is_folder ? import_folder(source.path) : open_gguf(source.path);
  } catch (const Error& failure) {
    const bool lacks_model = failure.code() == Code::not_found || failure.code() == Code::unsupported;
    if (!lacks_model || !has_tokenizer_file(source.path)) throw;
    source.no_tensors = failure;
    return source;
  }
  source.requested = location.mix ? quantised(source.stored, *location.mix, reporter) : source.stored;
  return source;
}

}  // namespace

quern_status quern_source_open(const char* name, const quern_source_options* options, quern_source** source,
                               quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(source, "source");
    const Reporter reporter = reporter_from(read_struct(options, "options").reporter);
    result = new quern_source(open_source(locate_model(required(name, "name"), reporter), reporter));
  });
}

void quern_source_free(quern_source* source) { delete source; }

quern_status quern_source_describe(const quern_source* source, char** json, quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(json, "json");
    result = hand_over(describe(*required(source, "source")->tensors()));
  });
}

quern_status quern_source_convert(const quern_source* source, const char* path,
                                  const quern_convert_options* options, quern_error** error) {
  return guarded(error, [&] {
    const Path target = path_from_utf8(required(path, "path"));
    const auto given = read_struct(options, "options");
    const Reporter reporter = reporter_from(given.reporter);
    const int threads = resolve_thread_count(given.threads);

    auto output = required(source, "source")->tensors();
    // From the stored values, so that a name with :QUANT is not rounded twice.
    if (given.type != nullptr) output = quantised(source->stored, mix_named(given.type), reporter);
    if (source->is_folder && has_tokenizer_file(source->path)) {
      output = std::make_shared<WithVocabulary>(output, vocabulary_from_folder(source->path), reporter);
    } else if (source->is_folder) {
      reporter.warn(fmt::format("{} has no tokenizer.json, so {} will take token ids but no text",
                                to_utf8(source->path), path));
    }
    write_gguf(*output, target, threads, reporter);
  });
}
