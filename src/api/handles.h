// The C API's opaque types. Each shares in all that it needs, which is why they may be freed in any order.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "adapt/adapter.h"
#include "base/error.h"
#include "base/file.h"
#include "convert/mix.h"
#include "engine/context.h"
#include "engine/model.h"
#include "formats/tensor_source.h"
#include "generation/generation.h"
#include "runtime/registry.h"

struct quern_runtime {
  quern::Registry registry;
};

struct quern_source {
  quern::Path path;
  bool is_folder = false;
  std::shared_ptr<const quern::TensorSource> stored;     // as the files have them
  std::shared_ptr<const quern::TensorSource> requested;  // after the name's :QUANT
  // Set in place of `requested` for files that are no model to run. They may still have a tokenizer, and
  // `stored` may list their tensors under their own names.
  std::optional<quern::Error> no_tensors;
  const quern::Mix* mix = nullptr;
  std::shared_ptr<const quern::TensorSource> unadapted;  // `requested` before any changes
  std::shared_ptr<const quern::Changes> changes;
  std::vector<quern::Path> adapters;

  const std::shared_ptr<const quern::TensorSource>& tensors() const {
    if (no_tensors) throw quern::Error(*no_tensors);
    return requested;
  }
};

struct quern_profile {
  std::shared_ptr<quern::Profile> profile;
};

struct quern_tokenizer {
  explicit quern_tokenizer(quern::Tokenizer loaded)
      : vocabulary(std::make_shared<const quern::ReplyVocabulary>(std::move(loaded))),
        tokenizer(vocabulary->tokenizer) {}

  std::shared_ptr<const quern::ReplyVocabulary> vocabulary;
  const quern::Tokenizer& tokenizer;
};

struct quern_model {
  std::shared_ptr<const quern::Model> model;
};

struct quern_context {
  quern::Context context;
  std::vector<quern::BatchEntry> entries;  // kept between calls for its capacity
};
