#include "models/decoder.h"

#include <cmath>

namespace quern {

using decoder::ExtraInput;
using decoder::ExtraSymbol;

Decoder::Decoder(ir::Builder& builder, const LanguageModelOptions& options, LanguageModelInfo& info)
    : builder_(builder), options_(options), info_(info) {
  const ir::Dim tokens = builder.symbol("tokens");
  const ir::Dim output_rows = builder.symbol("output rows");
  cache_pages_ = builder.symbol("cache pages");
  const ir::Dim table_entries = builder.symbol("page table entries");
  const auto input = [&](const char* label, ir::Dim length) {
    return builder.add(ir::Input{label, ir::Kind::indices, {length}});
  };
  token_ids_ = input("token_ids", tokens);
  positions_ = input("positions", tokens);
  slots_ = input("slots", tokens);
  table_starts_ = input("table_starts", tokens);
  page_table_ = input("page_table", table_entries);
  output_tokens_ = input("output_tokens", output_rows);
}

Value Decoder::extra(ExtraInput which) {
  const auto like = [](const char* label, Value other) {
    return ir::Input{label, ir::Kind::indices, other.type().shape};
  };
  const std::array<ir::Input, decoder::extra_input_count> inputs = {
      like("last_positions", slots_),        like("window_slots", slots_),
      like("window_table", page_table_),     like("state_sources", slots_),
      like("state_targets", slots_),         like("output_positions", output_tokens_),
      like("output_starts", output_tokens_), ir::Input{"is_long", ir::Kind::indices, {1}}};
  if (!inputs_.contains(which)) {
    inputs_[which] = builder_.add(inputs.at(static_cast<size_t>(which)));
    info_.extra_inputs.push_back(which);
  }
  return inputs_[which];
}

ir::Dim Decoder::extra(ExtraSymbol which) {
  if (!symbols_.contains(which)) {
    symbols_[which] = builder_.symbol(which == ExtraSymbol::window_pages ? "window pages" : "state slots");
    info_.extra_symbols.push_back(which);
  }
  return symbols_[which];
}

Memory Decoder::remember(Value keys, Value values, int64_t window) {
  info_.window = std::max(info_.window, window);
  const ir::Shape shape = keys.type().shape;
  const ir::KvCache cache = {
      {window > 0 ? extra(ExtraSymbol::window_pages) : cache_pages_, shape[1], shape[2]}};
  const Value empty = options_.byte_cache ? builder_.add(ir::ByteKvCache{cache}) : builder_.add(cache);
  return {apply(ir::KvWrite{}, empty, keys, values, window > 0 ? extra(ExtraInput::window_slots) : slots_),
          window};
}

Value Decoder::attend(Value queries, const Memory& memory, const Scoring& scoring) {
  const float usual = 1 / std::sqrt(static_cast<float>(queries.type().columns()));
  const ir::Attention op = {scoring.scale == 0 ? usual : scoring.scale, memory.window, scoring.cap};
  std::vector operands = {queries, memory.cache,
                          is_narrowed_   ? extra(ExtraInput::output_positions)
                          : info_.causal ? positions_
                                         : extra(ExtraInput::last_positions),
                          is_narrowed_ ? extra(ExtraInput::output_starts) : table_starts_,
                          memory.window > 0 ? extra(ExtraInput::window_table) : page_table_};
  if (scoring.sinks) operands.push_back(*scoring.sinks);
  return scoring.sinks || op.cap != 0 ? builder_.add(ir::DampedAttention{op}, operands)
                                      : builder_.add(op, operands);
}

Value Decoder::recur(ir::Op op, ir::Shape slot, std::vector<Value> operands) {
  info_.recurrent = true;
  slot.insert(slot.begin(), extra(ExtraSymbol::state_slots));
  operands.insert(operands.begin(), builder_.add(ir::State{slot}));
  operands.push_back(extra(ExtraInput::state_sources));
  operands.push_back(extra(ExtraInput::state_targets));
  return builder_.add(std::move(op), operands);
}

Value Decoder::wanted(Value x) {
  is_narrowed_ = true;
  return gather(x, output_tokens_);
}

Value Decoder::finish(Value states, const Embeddings& embeddings, float cap) {
  info_.vocabulary_size = embeddings.vocabulary();
  if (options_.gives_states) return states;
  // Dividing first lets the product end with the tanh.
  return cap == 0 ? embeddings.logits(states) : tanh(embeddings.logits(states / cap)) * cap;
}

}  // namespace quern
