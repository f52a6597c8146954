#include "grammar/masks.h"

#include <algorithm>
#include <functional>

namespace quern::grammar {
namespace {

constexpr size_t byte_values = 256;

}  // namespace

Masks::Masks(const Grammar& grammar, const TokenTrie& tokens, size_t cache_bytes)
    : grammar_(grammar), tokens_(tokens), cache_bytes_(cache_bytes) {
  forget_states_but({});
}

const TokenMask& Masks::after(const Position& position) {
  Position like = like_position(grammar_, position, tokens_.longest_bytes());
  if (const auto known = masks_.find(like); known != masks_.end()) return known->second;

  TokenMask mask = plain_tokens_after(like);
  walk(tokens_.others(), like, mask);

  if (mask_bytes_ > cache_bytes_) {
    masks_.clear();
    mask_bytes_ = 0;
  }
  mask_bytes_ += like.memory() + std::span(mask).size_bytes();
  return masks_[std::move(like)] = std::move(mask);
}

// Under a maxLength no position comes twice, and walking nearly the whole vocabulary takes milliseconds.
TokenMask Masks::plain_tokens_after(const Position& position) {
  if (const auto room = plain_room(grammar_, position)) return tokens_.plain_up_to(*room);
  if (const auto cap = length_cap(grammar_, position)) {
    TokenMask mask = tokens_.plain_up_to(cap->first);
    std::ranges::transform(mask, after(cap->second), mask.begin(), std::bit_and());
    return mask;
  }
  TokenMask mask = tokens_.plain_up_to(0);
  walk(tokens_.plain(), position, mask);
  return mask;
}

void Masks::walk(const Trie& trie, const Position& from, TokenMask& mask) {
  std::vector<StateId> path(tokens_.longest_bytes() + 1);  // the state before each byte
  if (state_bytes_ > cache_bytes_) forget_states_but({});
  path[0] = number(from);
  for (size_t index = 1; index < trie.nodes.size();) {
    const Trie::Node node = trie.nodes[index];
    StateId next = transitions_[path[node.depth] * byte_values + node.byte];
    if (next == unknown) next = work_out(std::span(path).first(node.depth + 1), node.byte);
    if (next == dead) {
      index = node.subtree_end;
      continue;
    }
    path[node.depth + 1] = next;
    for (size_t at = trie.nodes[index - 1].tokens_end; at < node.tokens_end; ++at)
      mask[trie.tokens[at] / 64] |= uint64_t{1} << trie.tokens[at] % 64;
    ++index;
  }
}

// From the path's last state. One walk alone can fill the cache, so the path may be renumbered.
Masks::StateId Masks::work_out(std::span<StateId> path, uint8_t byte) {
  if (state_bytes_ > cache_bytes_) forget_states_but(path);
  std::optional<Position> position = step(grammar_, *positions_[path.back()], static_cast<char>(byte));
  const StateId next = position ? number(std::move(*position)) : dead;
  return transitions_[path.back() * byte_values + byte] = next;
}

Masks::StateId Masks::number(Position position) {
  const auto [entry, is_new] = ids_.try_emplace(std::move(position), positions_.size());
  if (is_new) {
    positions_.push_back(&entry->first);
    transitions_.resize(positions_.size() * byte_values, unknown);
    state_bytes_ += entry->first.memory() + byte_values * sizeof(StateId);
  }
  return entry->second;
}

void Masks::forget_states_but(std::span<StateId> kept) {
  std::vector<Position> survivors(kept.size());
  for (size_t i = 0; i < kept.size(); ++i) survivors[i] = *positions_[kept[i]];
  ids_.clear();
  positions_.assign(1, nullptr);
  transitions_.assign(byte_values, dead);
  for (size_t i = 0; i < kept.size(); ++i) kept[i] = number(std::move(survivors[i]));
  state_bytes_ = 0;
}

}  // namespace quern::grammar
