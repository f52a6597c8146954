// Byte-pair encoding. A word starts as characters, and the best pair of neighbours is joined until none can
// be. The pairs wait in a heap, since for SentencePiece the whole text is one word.
#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <queue>

#include "base/printable.h"
#include "base/utf8.h"
#include "text/spelling.h"
#include "text/token_index.h"
#include "text/word_encoder.h"

namespace quern {
namespace {

constexpr int32_t none = -1;

// A node of a list that is kept in an array.
struct Symbol {
  int32_t id;     // none for a character that has no token
  int32_t begin;  // in the word's bytes
  int32_t end;
  int32_t previous;
  int32_t next;  // none for the last, and for one that has been joined to its left neighbour
};

struct Join {
  double cost;  // the lowest goes first
  int32_t id;
};

struct Candidate {
  double cost;
  int32_t left;
  int32_t id;
  int32_t end;  // of the right symbol; if that has changed, the candidate is stale

  bool operator>(const Candidate& other) const {
    return cost != other.cost ? cost > other.cost : left > other.left;
  }
};

class Bpe : public WordEncoder {
 public:
  explicit Bpe(const Vocabulary& vocabulary) : vocabulary_(vocabulary), index_(vocabulary) {
    byte_ids_.fill(none);
    if (!vocabulary.pipeline.byte_fallback) return;
    for (size_t id = 0; id < vocabulary.tokens.size(); ++id) {
      if (const auto byte = byte_of_token(vocabulary.tokens[id])) byte_ids_[*byte] = static_cast<int32_t>(id);
    }
  }

  void encode(std::string_view word, std::vector<int32_t>& ids) const final {
    if (word.size() > std::numeric_limits<int32_t>::max()) {
      fail(Code::invalid_argument, "a text of over 2 GiB cannot be tokenized at once: split it");
    }
    if (const int32_t id = vocabulary_.pipeline.ignore_merges ? find(word) : none; id != none) {
      return ids.push_back(id);
    }
    std::vector<Symbol> symbols = characters_of(word);
    if (symbols.empty()) return;
    join_all(word, symbols);
    append_ids(word, symbols, ids);
  }

 protected:
  virtual std::optional<Join> join(std::string_view word, const Symbol& left, const Symbol& right) const = 0;

  const Vocabulary& vocabulary() const { return vocabulary_; }

  bool is_text(int32_t id) const {
    return vocabulary_.kinds[id] == TokenKind::normal || vocabulary_.kinds[id] == TokenKind::user_defined;
  }

  int32_t find(std::string_view text) const {
    const auto id = index_.find(text);
    return id && is_text(*id) ? *id : none;
  }

 private:
  int32_t byte_id(char byte) const { return byte_ids_[static_cast<uint8_t>(byte)]; }

  bool has_byte_tokens(std::string_view character) const {
    return std::ranges::all_of(character, [&](char byte) { return byte_id(byte) != none; });
  }

  std::vector<Symbol> characters_of(std::string_view word) const {
    std::vector<Symbol> symbols;
    symbols.reserve(word.size());
    for (int32_t begin = 0, end = 0; end < std::ssize(word); begin = end) {
      const std::string_view character = word.substr(begin, first_character(word.substr(begin)).size);
      end += static_cast<int32_t>(character.size());
      const int32_t id = find(character);
      if (id == none && !vocabulary_.pipeline.unknown_fallback && !has_byte_tokens(character)) continue;
      const auto position = static_cast<int32_t>(symbols.size());
      symbols.push_back({id, begin, end, position - 1, position + 1});
    }
    if (!symbols.empty()) symbols.back().next = none;
    return symbols;
  }

  void join_all(std::string_view word, std::vector<Symbol>& symbols) const {
    std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
    const auto consider = [&](int32_t left) {
      if (left == none || symbols[left].next == none) return;
      const Symbol& right = symbols[symbols[left].next];
      if (const auto found = join(word, symbols[left], right)) {
        candidates.push({found->cost, left, found->id, right.end});
      }
    };
    for (int32_t left = 0; left < std::ssize(symbols); ++left) consider(left);

    while (!candidates.empty()) {
      const Candidate best = candidates.top();
      candidates.pop();
      Symbol& left = symbols[best.left];
      if (left.next == none || symbols[left.next].end != best.end) continue;
      Symbol& right = symbols[left.next];
      left = {best.id, left.begin, right.end, left.previous, right.next};
      right.next = none;
      if (left.next != none) symbols[left.next].previous = best.left;
      consider(left.previous);
      consider(best.left);
    }
  }

  void append_ids(std::string_view word, const std::vector<Symbol>& symbols,
                  std::vector<int32_t>& ids) const {
    bool after_unknown = false;
    for (int32_t at = 0; at != none; at = symbols[at].next) {
      const Symbol& symbol = symbols[at];
      const std::string_view text = word.substr(symbol.begin, symbol.end - symbol.begin);
      const bool unknown = symbol.id == none && !has_byte_tokens(text);
      if (symbol.id != none) {
        ids.push_back(symbol.id);
      } else if (!unknown) {
        for (const char byte : text) ids.push_back(byte_id(byte));
      } else if (vocabulary_.unk && !(after_unknown && vocabulary_.pipeline.fuse_unknown)) {
        ids.push_back(*vocabulary_.unk);
      }
      after_unknown = unknown;
    }
  }

  const Vocabulary& vocabulary_;
  TokenIndex index_;
  std::array<int32_t, 256> byte_ids_{};
};

class RankedBpe final : public Bpe {
 public:
  explicit RankedBpe(const Vocabulary& source)
      : Bpe(source), ranks_(std::bit_ceil(source.merges.size() * 3 / 2 + 1), none) {
    for (int32_t rank = 0; const Merge& merge : source.merges) {
      if (source.kinds[merge.left] == TokenKind::byte || source.kinds[merge.right] == TokenKind::byte) {
        fail(Code::unsupported,
             "the merge that makes '{}' joins byte-fallback tokens, which is not supported",
             printable(source.tokens[merge.result]));
      }
      if (is_text(merge.result)) ranks_[slot_of(merge.left, merge.right)] = rank;
      ++rank;
    }
  }

 private:
  std::optional<Join> join(std::string_view /*word*/, const Symbol& left,
                           const Symbol& right) const override {
    const int32_t rank = ranks_[slot_of(left.id, right.id)];
    if (rank == none) return std::nullopt;
    return Join{static_cast<double>(rank), vocabulary().merges[rank].result};
  }

  size_t slot_of(int32_t left, int32_t right) const {
    const uint64_t key = static_cast<uint64_t>(left) << 24 ^ static_cast<uint64_t>(right);
    const size_t mask = ranks_.size() - 1;
    for (size_t at = key * 0x9E3779B97F4A7C15 >> 36 & mask;; at = (at + 1) & mask) {
      if (ranks_[at] == none) return at;
      const Merge& merge = vocabulary().merges[ranks_[at]];
      if (merge.left == left && merge.right == right) return at;
    }
  }

  std::vector<int32_t> ranks_;  // a hash table of indices into the merges
};

class ScoredBpe final : public Bpe {
 public:
  using Bpe::Bpe;

 private:
  std::optional<Join> join(std::string_view word, const Symbol& left, const Symbol& right) const override {
    const int32_t id = find(word.substr(left.begin, right.end - left.begin));
    if (id == none) return std::nullopt;
    return Join{-vocabulary().scores[id], id};
  }
};

}  // namespace

std::unique_ptr<WordEncoder> make_ranked_bpe(const Vocabulary& vocabulary) {
  return std::make_unique<RankedBpe>(vocabulary);
}

std::unique_ptr<WordEncoder> make_scored_bpe(const Vocabulary& vocabulary) {
  return std::make_unique<ScoredBpe>(vocabulary);
}

}  // namespace quern
