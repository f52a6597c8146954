// The tokens that can follow each position, worked out as they are asked for.
#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "grammar/position.h"
#include "grammar/token_trie.h"

namespace quern::grammar {

// For one thread at a time. The grammar and the tokens must outlive it.
class Masks {
 public:
  // There are two caches, of transitions and of masks. Each starts afresh when it passes `cache_bytes`.
  Masks(const Grammar& grammar, const TokenTrie& tokens, size_t cache_bytes = 8 << 20);

  // Valid until the next call.
  const TokenMask& after(const Position& position);

 private:
  // Positions are numbered as they are met, which makes `step` a table.
  using StateId = uint32_t;
  static constexpr StateId dead = 0;
  static constexpr StateId unknown = UINT32_MAX;

  StateId number(Position position);
  StateId work_out(std::span<StateId> path, uint8_t byte);
  void forget_states_but(std::span<StateId> kept);
  TokenMask plain_tokens_after(const Position& position);
  void walk(const Trie& trie, const Position& from, TokenMask& mask);

  const Grammar& grammar_;
  const TokenTrie& tokens_;
  size_t cache_bytes_;

  std::unordered_map<Position, StateId, PositionHash> ids_;
  std::vector<const Position*> positions_;
  std::vector<StateId> transitions_;  // [state][byte]
  size_t state_bytes_ = 0;            // added since the last fresh start

  std::unordered_map<Position, TokenMask, PositionHash> masks_;
  size_t mask_bytes_ = 0;
};

}  // namespace quern::grammar
