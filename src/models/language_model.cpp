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
  Value (*build)(ModelFile& file, const Decoder& decoder);
  bool learned_positions = false;
};

constexpr std::array architectures = {
    Architecture{"llama", llama},
    Architecture{"gpt2", gpt2, true},
};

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

LanguageModel build_language_model(const TensorSource& source) {
  ir::Builder builder(printable(source.metadata().string("general.architecture").value_or("")));
  ModelFile file(source, builder);
  const Architecture& architecture = architecture_of(file);
  if (source.tensors().empty()) {
    fail(Code::bad_file, "this model has no tensors: a vocabulary alone can tokenize, but not run");
  }
  if (!file.flag("attention.causal", true))
    file.note_problem("its attention is not causal: it generates no text");
  Value logits;
  try {
    logits = architecture.build(file, Decoder(builder));
  } catch (const Error& error) {
    if (error.code() != Code::invalid_argument) throw;
    file.note_problem(fmt::format("its settings do not fit together: {}", error.what()));
  }
  file.fail_if_problems();
  return {{file.architecture(), logits.type().columns(), file.count("context_length"),
           architecture.learned_positions, file.parameters(), file.weight_bytes()},
          builder.finish({logits}),
          file.unused_tensors()};
}

}  // namespace quern
