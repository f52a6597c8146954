// A vocabulary, arranged for working out masks.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace quern {
namespace grammar {

// A bit for each token.
using TokenMask = std::vector<uint64_t>;

// Nodes lie in the order of a depth-first walk, so a walk runs forwards and skips a subtree in one jump.
struct Trie {
  struct Node {
    uint32_t subtree_end;
    uint32_t tokens_end;  // in `tokens`. Those that end here start where the node before stops
    uint32_t depth : 24;  // bytes before this one
    uint32_t byte : 8;
  };
  std::vector<Node> nodes;  // the first is the root, which has no byte and no tokens
  std::vector<uint32_t> tokens;
};

}  // namespace grammar

// Tokens that hold only whole, plain characters are kept apart. Most strings take all that fit, unwalked.
class TokenTrie {
 public:
  explicit TokenTrie(std::span<const std::string_view> pieces);

  const grammar::Trie& plain() const { return plain_; }
  const grammar::Trie& others() const { return others_; }
  size_t longest_bytes() const { return longest_bytes_; }

  grammar::TokenMask plain_up_to(uint32_t characters) const;

 private:
  struct PlainToken {
    uint32_t characters;
    uint32_t id;
  };

  grammar::Trie plain_;
  grammar::Trie others_;
  size_t longest_bytes_ = 0;
  grammar::TokenMask all_plain_;
  std::vector<PlainToken> by_length_;
};

}  // namespace quern
