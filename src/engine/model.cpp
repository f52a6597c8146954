#include "engine/model.h"

#include <algorithm>

#include "base/held_warnings.h"
#include "base/printable.h"
#include "ir/copy.h"
#include "runtime/layer_split.h"

namespace quern {
namespace {

ir::Graph with_candidates(const ir::Graph& graph) {
  ir::Builder builder(graph.name());
  const ir::Value logits = copy_into(builder, graph, [](ir::Op&) {})[Model::logits];
  const ir::Value tokens = top_k(logits, std::min(most_candidates, logits.type().columns()));
  return builder.finish({logits, tokens, take(logits, tokens)});
}

}  // namespace

std::shared_ptr<Program> compile_language_model(Target target, ir::Graph graph, ir::Sizes bounds, int threads,
                                                const Reporter& reporter) {
  if (target.devices[0].has_own_memory()) {
    HeldWarnings warnings;
    auto program = compile_to_fit(target, with_candidates(graph), bounds, threads, warnings.reporter());
    if (program->may_skip(Model::logits) && program->may_skip(Model::candidate_tokens) &&
        program->may_skip(Model::candidate_logits)) {
      warnings.pass_to(reporter);
      return program;
    }
    for (const Fallback& fallback : program->fallbacks()) {
      if (fallback.node < graph.size() || !fallback.moved()) continue;
      reporter.warn(fmt::format("the likeliest tokens are picked on the host and not on {}: {}",
                                program->target().devices[fallback.preferred].info().name, fallback.reason));
      break;
    }
  }
  return compile_to_fit(std::move(target), std::move(graph), bounds, threads, reporter);
}

Model::Model(Target target, const TensorSource& source, int threads, const Reporter& reporter,
             const ContextOptions& intended, const LanguageModelOptions& options) {
  LanguageModel built = build_language_model(source, options);
  if (!built.unused_tensors.empty()) {
    reporter.warn(fmt::format("{} tensors in the layers, such as {}, are no part of {} and are not used",
                              built.unused_tensors.size(), printable(built.unused_tensors[0]),
                              built.info.architecture));
  }
  info_ = std::move(built.info);
  // Making the context will give its warnings.
  const ContextOptions context =
      options.gives_states ? embedding_context(intended, info_, {}) : resolved(intended, info_, {});
  const auto compile = options.gives_states ? compile_to_fit : compile_language_model;
  auto program = compile(std::move(target), std::move(built.graph), bounds_for(context, info_),
                         context.threads, reporter);
  program->load_weights(source, threads, reporter);
  program_ = std::move(program);
}

int64_t Model::candidate_count() const {
  const ir::Graph& graph = program_->graph();
  return graph.outputs().size() == output_count ? graph[graph.outputs()[candidate_tokens]].type.columns() : 0;
}

}  // namespace quern
