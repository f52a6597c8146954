// Gemma 2, 3 and 4: a norm on each side of each block, and a window in most layers.
#include <cmath>

#include "base/error.h"
#include "models/architectures.h"
#include "models/layer_parts.h"

namespace quern {
namespace {

float root_of(int64_t size) { return std::sqrt(static_cast<float>(size)); }

class Gemma {
 public:
  Gemma(ModelFile& file, Decoder& decoder, int generation)
      : file_(file),
        decoder_(decoder),
        generation_(generation),
        model_{&file, ""},
        width_(file.count("embedding_length")),
        layers_(layer_count(file)),
        own_layers_(std::max<int64_t>(layers_ - file.count("attention.shared_kv_layers", 0), 1)),
        window_(file.count("attention.sliding_window", generation == 2 ? 4096 : 0)),
        epsilon_(file.real("attention.layer_norm_rms_epsilon")),
        experts_(file),
        rotaries_{rotary_for(false), rotary_for(true)} {}

  Value build() {
    const Embeddings embeddings(model_, width_);
    Value x = embeddings.embed(decoder_.token_ids()) * root_of(width_);
    const int64_t own_width = file_.count("embedding_length_per_layer_input", 0);
    Value own_inputs = own_width > 0 ? per_layer_inputs(x, embeddings.vocabulary(), own_width) : Value();
    for (int64_t layer = 0; layer < layers_; ++layer) {
      const Scope w = model_.layer(layer);
      x = x + norm(attention(norm(x, w["attn_norm"]), w, layer), w["post_attention_norm"]);
      if (layer == own_layers_ - 1) {
        x = decoder_.wanted(x);
        if (own_width > 0) own_inputs = decoder_.wanted(own_inputs);
        for (Rotary& rotary : rotaries_) rotary.narrow(decoder_);
      }
      x = x + norm(feed_forward(x, w, layer), w["post_ffw_norm"]);
      if (own_width > 0) {
        const Value gate = gelu_tanh(linear(x, w["inp_gate"], own_width));
        x = x + norm(linear(gate * slice(own_inputs, layer * own_width, own_width), w["proj"], width_),
                     w["post_norm"]);
      }
      if (w["layer_output_scale"].has("weight")) x = x * w["layer_output_scale"].vector("weight", 1);
      x = steered(x, w);
    }
    return decoder_.finish(norm(x, model_["output_norm"]), embeddings,
                           file_.real("final_logit_softcapping", generation_ == 2 ? 30 : 0));
  }

 private:
  Value norm(Value x, const Scope& w) const { return rms_norm(x, w, epsilon_); }

  Value bare_norm(Value x) const {
    return apply(ir::RmsNorm{epsilon_}, x,
                 x.builder->add(ir::Constant{std::vector(x.type().columns(), 1.0F)}));
  }

  int64_t head_size(bool slides) const {
    return slides ? file_.count("attention.key_length_swa", Heads(file_).size) : Heads(file_).size;
  }

  Rotary rotary_for(bool slides) const {
    if (!slides || generation_ == 2) return {file_, decoder_, Rotary::settings_of(file_, head_size(slides))};
    return {file_,
            decoder_,
            {.columns = Rotary::columns_of(file_, "rope.dimension_count_swa", head_size(true)),
             .base = file_.real("rope.freq_base_swa", 10000),
             .stretched = false}};
  }

  // Files of the 27b models, which have 46 and 62 layers, do not say that theirs differs.
  float scale_for(const Heads& heads) const {
    const bool is_27b = layers_ == (generation_ == 2 ? 46 : 62);
    return file_.real("attention.scale",
                      generation_ == 4 ? 1 : 1 / root_of(is_27b ? width_ / heads.queries : heads.size));
  }

  Value per_layer_inputs(Value x, int64_t vocabulary, int64_t size) const {
    const Value table = model_["per_layer_token_embd"].matrix(vocabulary, layers_ * size);
    const Value embedded = gather(table, decoder_.token_ids()) * root_of(size);
    const Value projected = linear(x, model_["per_layer_model_proj"], layers_ * size) / root_of(width_);
    const Value normed = norm(split_heads(projected, layers_), model_["per_layer_proj_norm"]);
    return (embedded + reshape(normed, embedded.type().shape)) / root_of(2);
  }

  Value attention(Value x, const Scope& w, int64_t layer) {
    const bool slides =
        window_ > 0 && file_.marks(layer, "attention.sliding_window_pattern", generation_ == 2 ? 2 : 6);
    Heads heads(file_, layer);
    heads.size = head_size(slides);
    const Rotary& rotary = rotaries_[slides ? 1 : 0];
    std::optional<Memory>& memory = memories_[slides ? 1 : 0];
    const auto turned = [&](const Linear& projection, int64_t count, const Scope& gain) {
      return rotary.heads(x, projection, count, generation_ >= 3 ? &gain : nullptr, epsilon_);
    };
    const auto own_queries = [&] {
      return turned({w["attn_q"], heads.queries * heads.size, width_}, heads.queries, w["attn_q_norm"]);
    };

    Value queries;
    if (layer >= own_layers_) {
      for (const char* unused : {"attn_k", "attn_v"}) file_.pass_over(w.prefix + unused);
      queries = own_queries();
    } else if (generation_ == 4 && !w["attn_v"].has("weight") && !w["attn_qkv"].has("weight")) {
      queries = own_queries();
      const Value both = split_heads(linear(x, w["attn_k"], heads.keys * heads.size), heads.keys);
      const Value keys = rotary.turn(norm(both, w["attn_k_norm"]));
      memory = decoder_.remember(keys, bare_norm(both), slides ? window_ : 0);
    } else {
      const Projections project = Projections::of(w, heads, width_);
      queries = turned(project.queries, heads.queries, w["attn_q_norm"]);
      const Value keys = turned(project.keys, heads.keys, w["attn_k_norm"]);
      const Value values = split_heads(project.values(x), heads.keys);
      memory = decoder_.remember(keys, generation_ == 4 ? bare_norm(values) : values, slides ? window_ : 0);
    }
    if (!memory) fail(Code::invalid_argument, "layer {} shares a cache that no earlier layer writes", layer);
    const Scoring scoring = {scale_for(heads),
                             file_.real("attn_logit_softcapping", generation_ == 2 ? 50 : 0)};
    return linear(decoder_.attend(queries, *memory, scoring), w["attn_output"], width_);
  }

  Value feed_forward(Value x, const Scope& w, int64_t layer) const {
    const Value dense =
        gated_mlp(norm(x, w["ffn_norm"]), w, file_.count_in(layer, "feed_forward_length"), ir::gelu_tanh);
    if (experts_.count == 0) return dense;
    const Scope router = w["ffn_gate_inp"];
    const Value routed = apply(ir::RmsNorm{epsilon_}, x, router.vector("scale", width_));
    const Value logits = matmul(routed, router.matrix(experts_.count, width_)) / root_of(width_);
    const Value sparse = experts_.apply(norm(x, w["pre_ffw_norm_2"]), logits, w,
                                        [](Value gate, Value up) { return gelu_tanh(gate) * up; });
    const Value first = norm(dense, w["post_ffw_norm_1"]);
    return first + norm(sparse, w["post_ffw_norm_2"]);
  }

  ModelFile& file_;
  Decoder& decoder_;
  int generation_;
  Scope model_;
  int64_t width_, layers_;
  int64_t own_layers_;  // the first; the rest read the last cache of their kind
  int64_t window_;
  float epsilon_;
  Experts experts_;
  // Without a window, and with one.
  std::array<Rotary, 2> rotaries_;
  std::array<std::optional<Memory>, 2> memories_;
};

}  // namespace

Value gemma2(ModelFile& file, Decoder& decoder) { return Gemma(file, decoder, 2).build(); }
Value gemma3(ModelFile& file, Decoder& decoder) { return Gemma(file, decoder, 3).build(); }
Value gemma4(ModelFile& file, Decoder& decoder) { return Gemma(file, decoder, 4).build(); }

}  // namespace quern
