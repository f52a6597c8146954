#include "client/embedding.h"

#include <algorithm>

#include "python/closable.h"
#include "python/loading.h"
#include "python/matrix.h"

namespace quern::python {
namespace {

struct EmbeddingHandles {
  client::Embedder embedder;
  client::Tokenizer tokenizer;
};

std::shared_ptr<EmbeddingHandles> load_embedding(nb::handle request, int32_t pooling,
                                                 std::optional<bool> normalize, nb::handle listener) {
  Call call(listener);
  Loading loading(request, call);
  const quern_embedder_options options{sizeof options, &loading.model, pooling,
                                       normalize ? (*normalize ? QUERN_ON : QUERN_OFF) : QUERN_DEFAULT};
  auto handles = std::make_shared<EmbeddingHandles>();
  call.run([&] {
    loading.open();
    handles->embedder = client::make<client::Embedder>(quern_embedder_load, loading.runtime.get(),
                                                       loading.source.get(), &options);
    handles->tokenizer = loading.load_tokenizer();
  });
  return handles;
}

class Embedding : public Closable<EmbeddingHandles> {
 public:
  Embedding(nb::handle request, int32_t pooling, std::optional<bool> normalize, nb::handle listener)
      : Closable(load_embedding(request, pooling, normalize, listener)) {}

  nb::dict facts() const {
    const auto handles = share();
    const quern_embedder_info info = client::info_of(handles->embedder);
    nb::dict facts = common_facts(info);
    facts["dimensions"] = info.dimensions;
    facts["context_tokens"] = info.most_tokens;
    return facts;
  }

  // For one thread at a time.
  Matrix::Array embed(const std::vector<nb::str>& given, bool truncate, nb::handle listener) const {
    const auto handles = share();
    const quern_embedder_info info = client::info_of(handles->embedder);
    std::vector<std::string_view> texts(given.size());
    std::ranges::transform(given, texts.begin(), as_utf8);
    Matrix vectors(texts.size(), info.dimensions);
    Call call(listener);
    call.run([&] {
      client::Tokens all;
      std::vector<size_t> lengths;
      for (const std::string_view text : texts) {
        if (!call.progress("tokenizing", lengths.size(), texts.size())) return;
        client::Tokens tokens = client::tokens_from(quern_tokenize, handles->tokenizer.get(), text.data(),
                                                    text.size(), QUERN_ADD_SPECIAL);
        if (std::ssize(tokens) > info.most_tokens &&
            !(truncate && client::cut_to_fit(tokens, info.most_tokens, handles->tokenizer))) {
          fail(Code::context_full,
               "text {} has {} tokens and the most is {}: split it, or give truncate=True",
               lengths.size() + 1, tokens.size(), info.most_tokens);
        }
        lengths.push_back(tokens.size());
        all.insert(all.end(), tokens.begin(), tokens.end());
      }
      const quern_texts batch{sizeof batch, call.reporter(),         lengths.size(),         lengths.data(),
                              all.data(),   vectors.values().data(), vectors.values().size()};
      client::call(quern_embed, handles->embedder.get(), &batch);
      for (size_t text = 0; text < texts.size(); ++text)
        client::require_finite(vectors.values().subspan(text * info.dimensions, info.dimensions), text + 1);
    });
    return std::move(vectors).into_array();
  }
};

}  // namespace

void bind_embedding(nb::module_& module) {
  nb::class_<Embedding>(module, "Embedding")
      .def(nb::init<nb::handle, int32_t, std::optional<bool>, nb::handle>())
      .def("facts", &Embedding::facts)
      .def("embed", &Embedding::embed)
      .def("check", &Embedding::check)
      .def("close", &Embedding::close);
}

}  // namespace quern::python
