#include "grammar/token_trie.h"

#include <algorithm>

#include "base/utf8.h"
#include "grammar/spelling.h"

namespace quern {
namespace {

using grammar::Trie;

// 0 if it has anything else.
uint32_t count_plain_characters(std::string_view piece) {
  uint32_t count = 0;
  for (; !piece.empty(); ++count) {
    const Utf8Character next = first_character(piece);
    if (next.state != Utf8Character::State::valid || !grammar::count_plain({next.code, next.code})) return 0;
    piece.remove_prefix(next.size);
  }
  return count;
}

Trie arrange(std::vector<uint32_t> ids, std::span<const std::string_view> pieces) {
  std::sort(ids.begin(), ids.end(), [&](uint32_t a, uint32_t b) { return pieces[a] < pieces[b]; });
  std::vector<Trie::Node> nodes(1);
  std::vector<uint32_t> path;  // the nodes of the piece before
  const auto close_down_to = [&](size_t depth) {
    for (; path.size() > depth; path.pop_back()) nodes[path.back()].subtree_end = nodes.size();
  };
  std::string_view previous;
  for (uint32_t index = 0; index < ids.size(); ++index) {
    const std::string_view piece = pieces[ids[index]];
    close_down_to(std::ranges::mismatch(previous, piece).in1 - previous.begin());
    for (uint32_t depth = path.size(); depth < piece.size(); ++depth) {
      path.push_back(nodes.size());
      nodes.push_back({0, index, depth, static_cast<uint8_t>(piece[depth])});
    }
    nodes.back().tokens_end = index + 1;
    previous = piece;
  }
  close_down_to(0);
  return {std::move(nodes), std::move(ids)};
}

}  // namespace

TokenTrie::TokenTrie(std::span<const std::string_view> pieces) : all_plain_(divide_up(pieces.size(), 64)) {
  std::vector<uint32_t> plain;
  std::vector<uint32_t> others;
  uint64_t total_bytes = 0;
  for (uint32_t id = 0; id < pieces.size(); ++id) {
    longest_bytes_ = std::max(longest_bytes_, pieces[id].size());
    total_bytes += pieces[id].size();
    if (const uint32_t characters = count_plain_characters(pieces[id])) {
      plain.push_back(id);
      by_length_.push_back({characters, id});
      all_plain_[id / 64] |= uint64_t{1} << id % 64;
    } else if (!pieces[id].empty()) {
      others.push_back(id);
    }
  }
  if (longest_bytes_ >= 1 << 24 || total_bytes >= UINT32_MAX)
    fail(Code::unsupported,
         "the vocabulary's tokens are too long for a schema: use another model, or no schema");
  std::ranges::stable_sort(by_length_, {}, &PlainToken::characters);
  plain_ = arrange(std::move(plain), pieces);
  others_ = arrange(std::move(others), pieces);
}

grammar::TokenMask TokenTrie::plain_up_to(uint32_t characters) const {
  // Flips whichever are fewer: those that fit, or those that do not.
  const auto split = std::ranges::upper_bound(by_length_, characters, {}, &PlainToken::characters);
  const bool most_fit = split - by_length_.begin() > by_length_.end() - split;
  grammar::TokenMask mask = most_fit ? all_plain_ : grammar::TokenMask(all_plain_.size());
  for (const PlainToken token :
       most_fit ? std::span(split, by_length_.end()) : std::span(by_length_.begin(), split))
    mask[token.id / 64] ^= uint64_t{1} << token.id % 64;
  return mask;
}

}  // namespace quern
