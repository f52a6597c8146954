#include <quern/embed.h>
#include <quern/worker.h>

#include "api/boundary.h"
#include "api/handles.h"
#include "api/options.h"
#include "api/task.h"
#include "engine/embedder.h"

using namespace quern;
using namespace quern::api;

struct quern_embedder {
  Embedder embedder;
};

QUERN_ENDS_WITH(quern_embedder_options, normalise);
QUERN_ENDS_WITH(quern_embedder_info, normalises);
QUERN_ENDS_WITH(quern_texts, vectors_capacity);
static_assert(static_cast<int>(Pooling::last) == QUERN_POOLING_LAST);

quern_status quern_embedder_load(const quern_runtime* runtime, const quern_source* source,
                                 const quern_embedder_options* options, quern_embedder** embedder,
                                 quern_error** error) {
  return guarded(error, [&] {
    auto& result = cleared(embedder, "embedder");
    const auto given = read_struct(options, "options");
    const auto loading = read_struct(given.model, "options.model");
    if (given.pooling < 0 || given.pooling > QUERN_POOLING_LAST)
      fail(Code::invalid_argument, "pooling is {}: give a quern_pooling", given.pooling);
    const EmbedderOptions settings = {context_options(read_struct(loading.context, "options.model.context")),
                                      static_cast<Pooling>(given.pooling),
                                      read_switch(given.normalise, "normalise")};
    const TensorSource& tensors = *required(source, "source")->tensors();
    require_task(tensors, Task::embedding);
    LanguageModelOptions graph_options = model_options(loading.cache_type);
    graph_options.gives_states = true;
    const Reporter reporter = reporter_from(loading.reporter);
    auto model = std::make_shared<const Model>(
        required(runtime, "runtime")->registry.open(or_empty(loading.device), gpu_options(loading)), tensors,
        loading.threads, reporter, settings.context, graph_options);
    result = new quern_embedder{Embedder(model, settings, reporter)};
  });
}

void quern_embedder_free(quern_embedder* embedder) { delete embedder; }

quern_status quern_embedder_get_info(const quern_embedder* embedder, quern_embedder_info* info,
                                     quern_error** error) {
  return guarded(error, [&] {
    const Embedder& loaded = required(embedder, "embedder")->embedder;
    const Model& model = loaded.model();
    write_struct(info,
                 {.architecture = model.info().architecture.c_str(),
                  .device = model.device().name.c_str(),
                  .device_description = model.device().description.c_str(),
                  .device_variant = model.device().variant.c_str(),
                  .dimensions = model.info().row_length,
                  .most_tokens = loaded.most_tokens(),
                  .pooling = static_cast<int32_t>(loaded.pooling()),
                  .normalises = loaded.normalises() ? 1 : 0},
                 "info");
  });
}

quern_status quern_embedder_ping(const quern_embedder* embedder, quern_error** error) {
  return guarded(error, [&] { required(embedder, "embedder")->embedder.model().program()->target().ping(); });
}

quern_status quern_embed(quern_embedder* embedder, const quern_texts* texts, quern_error** error) {
  return guarded(error, [&] {
    const auto given = read_struct(required(texts, "texts"), "texts");
    Embedder& loaded = required(embedder, "embedder")->embedder;
    std::vector<std::span<const int32_t>> lists;
    const int32_t* next = given.tokens;
    for (const size_t length : required_array(given.lengths, given.count, "texts.lengths")) {
      lists.push_back(required_array(next, length, "texts.tokens"));
      next += std::min<uint64_t>(length, loaded.most_tokens());  // a longer one is refused unread
    }
    loaded.embed(lists, required_array(given.vectors, given.vectors_capacity, "texts.vectors"),
                 reporter_from(given.reporter));
  });
}
