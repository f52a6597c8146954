#include "models/language_model.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/printable.h"
#include "models/architectures.h"

namespace quern {
namespace {

struct Architecture {
  std::string_view name;
  Value (*build)(ModelFile& file, Decoder& decoder);
  bool learned_positions = false;
  bool causal = true;
};

constexpr std::array architectures = {
    Architecture{"llama", llama},
    Architecture{"gpt2", gpt2, true},
    Architecture{"qwen2", qwen2},
    Architecture{"qwen3", qwen3},
    Architecture{"qwen3moe", qwen3},
    Architecture{"qwen35", qwen35},
    Architecture{"qwen35moe", qwen35},
    Architecture{"gemma2", gemma2},
    Architecture{"gemma3", gemma3},
    Architecture{"gemma4", gemma4},
    Architecture{"phi3", phi3},
    Architecture{"gpt-oss", gpt_oss},
    Architecture{"bert", bert, true, false},
    Architecture{"nomic-bert", nomic_bert, false, false},
};

void read_pooling(ModelFile& file, LanguageModelInfo& info) {
  const int64_t type = file.count("pooling_type", 0);
  if (type > static_cast<int64_t>(Pooling::last)) {
    file.note_problem("it ranks texts, and quern only embeds them");
  } else {
    info.pooling = static_cast<Pooling>(type);
  }
  info.normalises = file.flag("pooling_normalize", true);
}

const Architecture& architecture_of(ModelFile& file) {
  const auto found = std::ranges::find(architectures, file.architecture(), &Architecture::name);
  if (found == architectures.end()) {
    std::string names;
    for (const Architecture& known : architectures)
      names.append(names.empty() ? "" : ", ").append(known.name);
    file.note_problem(
        fmt::format("its architecture is {}; quern runs {}", printable(file.architecture()), names));
    file.note_undecodable_tensors();
    file.fail_if_problems();
  }
  return *found;
}

}  // namespace

bool is_encoder(std::string_view architecture) {
  const auto found = std::ranges::find(architectures, architecture, &Architecture::name);
  return found != architectures.end() && !found->causal;
}

LanguageModel build_language_model(const TensorSource& source, const LanguageModelOptions& options) {
  ir::Builder builder(printable(source.metadata().string("general.architecture").value_or("")));
  ModelFile file(source, builder);
  const Architecture& architecture = architecture_of(file);
  if (source.tensors().empty()) {
    fail(Code::bad_file, "this model has no tensors: a vocabulary alone can tokenize, but not run");
  }
  if (architecture.causal ? !file.flag("attention.causal", true) : !options.gives_states)
    file.note_problem("its attention is not causal: it generates no text");
  LanguageModelInfo info = {.architecture = file.architecture(),
                            .learned_positions = architecture.learned_positions,
                            .causal = architecture.causal};
  if (options.gives_states) read_pooling(file, info);
  Value logits;
  file.build([&] {
    Decoder decoder(builder, options, info);
    logits = architecture.build(file, decoder);
  });
  info.row_length = logits.type().columns();
  info.trained_context = file.count("context_length");
  info.short_context = file.count("rope.scaling.original_context_length", info.trained_context);
  info.parameters = file.parameters();
  info.weight_bytes = file.weight_bytes();
  return {std::move(info), builder.finish({logits}), file.unused_tensors()};
}

}  // namespace quern
