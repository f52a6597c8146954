#include "grammar/json_constraint.h"

#include <bit>
#include <limits>

#include "grammar/masks.h"

namespace quern {

std::shared_ptr<const TokenTrie> make_token_trie(std::span<const std::string_view> pieces) {
  return std::make_shared<TokenTrie>(pieces);
}

struct CompiledSchema {
  quern::grammar::Grammar grammar;
};

std::shared_ptr<const CompiledSchema> compile_json_schema(std::string_view schema) {
  return std::shared_ptr<const CompiledSchema>(new CompiledSchema{grammar::compile_schema(schema)});
}

struct JsonConstraint::State {
  State(std::shared_ptr<const CompiledSchema> compiled, std::shared_ptr<const TokenTrie> trie)
      : tokens(std::move(trie)),
        schema(std::move(compiled)),
        grammar(schema->grammar),
        masks(grammar, *tokens),
        position(start_of(grammar)) {}

  std::shared_ptr<const TokenTrie> tokens;
  std::shared_ptr<const CompiledSchema> schema;
  const quern::grammar::Grammar& grammar;
  quern::grammar::Masks masks;
  quern::grammar::Position position;
};

JsonConstraint::JsonConstraint(std::shared_ptr<const CompiledSchema> schema,
                               std::shared_ptr<const TokenTrie> tokens)
    : state_(std::make_unique<State>(std::move(schema), std::move(tokens))) {}
JsonConstraint::JsonConstraint(JsonConstraint&&) noexcept = default;
JsonConstraint::~JsonConstraint() = default;

void JsonConstraint::restrict(std::span<float> logits) {
  constexpr float ruled_out = -std::numeric_limits<float>::infinity();
  const grammar::TokenMask& mask = state_->masks.after(state_->position);
  for (size_t word = 0; word * 64 < logits.size(); ++word) {
    const std::span<float> group = logits.subspan(word * 64, std::min<size_t>(64, logits.size() - word * 64));
    const uint64_t allowed = word < mask.size() ? mask[word] : 0;
    if (allowed == 0 && group.size() == 64) {
      std::fill_n(group.data(), 64, ruled_out);  // a constant count, which the compiler vectorises
      continue;
    }
    for (uint64_t rest = ~allowed << (64 - group.size()) >> (64 - group.size()); rest != 0; rest &= rest - 1)
      group[std::countr_zero(rest)] = ruled_out;
  }
}

void JsonConstraint::advance(std::string_view piece) {
  grammar::Position position = state_->position;
  for (const char byte : piece) {
    std::optional<grammar::Position> next = step(state_->grammar, position, byte);
    if (!next) {
      fail(Code::invalid_argument,
           "the token \"{}\" would leave the schema: choose one that restrict() allows", printable(piece));
    }
    position = std::move(*next);
  }
  state_->position = std::move(position);
}

bool JsonConstraint::may_end() const { return is_complete(state_->grammar, state_->position); }

bool JsonConstraint::must_end() const {
  // Only a number can be whole and still go on.
  const auto goes_on = [&](char byte) { return step(state_->grammar, state_->position, byte).has_value(); };
  return may_end() && std::ranges::none_of(std::string_view("0123456789.e"), goes_on);
}

}  // namespace quern
