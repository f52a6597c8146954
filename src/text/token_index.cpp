#include "text/token_index.h"

#include <bit>

#include "base/printable.h"

namespace quern {
namespace {

uint32_t hash_of(std::string_view token) {
  return static_cast<uint32_t>(std::hash<std::string_view>()(token));
}

}  // namespace

TokenIndex::TokenIndex(const Vocabulary& vocabulary)
    : tokens_(vocabulary.tokens), slots_(std::bit_ceil(tokens_.size() * 3 / 2 + 1)) {
  for (size_t id = 0; id < tokens_.size(); ++id) {
    const uint32_t hash = hash_of(tokens_[id]);
    Slot& slot = slots_[slot_of(tokens_[id], hash)];
    if (slot.id < 0 || vocabulary.kinds[id] == TokenKind::normal) slot = {hash, static_cast<int32_t>(id)};
  }
}

size_t TokenIndex::slot_of(std::string_view token, uint32_t hash) const {
  const size_t mask = slots_.size() - 1;
  for (size_t at = hash & mask;; at = (at + 1) & mask) {
    const Slot& slot = slots_[at];
    if (slot.id < 0 || (slot.hash == hash && tokens_[slot.id] == token)) return at;
  }
}

std::optional<int32_t> TokenIndex::find(std::string_view token) const {
  const int32_t id = slots_[slot_of(token, hash_of(token))].id;
  return id < 0 ? std::nullopt : std::optional(id);
}

void TokenIndex::append_merge(std::vector<Merge>& merges, std::string_view left,
                              std::string_view right) const {
  const auto id_of = [&](std::string_view token) {
    if (const auto id = find(token)) return *id;
    fail(Code::bad_file, "the merge of '{}' and '{}' needs the token '{}', which the vocabulary lacks",
         printable(left), printable(right), printable(token));
  };
  const auto spells_both = [&](size_t id) {
    return id < tokens_.size() && tokens_[id].size() == left.size() + right.size() &&
           tokens_[id].starts_with(left) && tokens_[id].ends_with(right);
  };
  const int32_t left_id = id_of(left);
  const int32_t right_id = id_of(right);
  // Merges mostly come in the order of their results' ids, which spares the slowest of the three searches.
  int32_t result = merges.empty() ? 0 : merges.back().result;
  if (!spells_both(result)) ++result;
  if (!spells_both(result)) result = id_of(std::string(left).append(right));
  merges.push_back({left_id, right_id, result});
}

void TokenIndex::append_merge(std::vector<Merge>& merges, std::string_view left_space_right) const {
  const size_t space = left_space_right.find(' ', 1);
  if (space == std::string_view::npos) {
    fail(Code::bad_file, "the merge '{}' is not two tokens with a space between them",
         printable(left_space_right));
  }
  append_merge(merges, left_space_right.substr(0, space), left_space_right.substr(space + 1));
}

}  // namespace quern
