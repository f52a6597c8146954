#include "text/added_tokens.h"

#include <utf8proc.h>

#include <algorithm>
#include <span>

#include "text/normalizer.h"
#include "text/utf8.h"

namespace quern {
namespace {

utf8proc_category_t category_of(char32_t code) {
  return utf8proc_category(static_cast<utf8proc_int32_t>(code));
}

// Unicode's White_Space.
bool is_space(char32_t code) {
  const auto category = category_of(code);
  return (code >= '\t' && code <= '\r') || code == 0x85 || category == UTF8PROC_CATEGORY_ZS ||
         category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

// \w as Unicode defines it: letters, marks, digits, connectors, the two joiners and enclosed letters.
bool is_word_character(char32_t code) {
  const auto category = category_of(code);
  const auto within = [code](char32_t first, char32_t last) { return code >= first && code <= last; };
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
         category == UTF8PROC_CATEGORY_PC || within(0x200C, 0x200D) || within(0x24B6, 0x24E9) ||
         within(0x1F130, 0x1F149) || within(0x1F150, 0x1F169) || within(0x1F170, 0x1F189);
}

bool stands_alone(std::string_view text, size_t begin, size_t end) {
  return (begin == 0 || !is_word_character(last_character(text.substr(0, begin)).code)) &&
         (end == text.size() || !is_word_character(first_character(text.substr(end)).code));
}

size_t skip_spaces(std::string_view text, size_t at) {
  while (at < text.size()) {
    const Utf8Character next = first_character(text.substr(at));
    if (!is_space(next.code)) break;
    at += next.size;
  }
  return at;
}

size_t skip_spaces_back(std::string_view text, size_t at, size_t limit) {
  while (at > limit) {
    const Utf8Character previous = last_character(text.substr(0, at));
    if (!is_space(previous.code)) break;
    at -= previous.size;
  }
  return std::max(at, limit);
}

}  // namespace

AddedTokenFinder::AddedTokenFinder(const Vocabulary& vocabulary, bool normalized) {
  for (const AddedToken& token : vocabulary.added) {
    std::string text = vocabulary.tokens[token.id];
    // Valid text cannot hold an invalid token, except as part of a character.
    if (token.normalized != normalized || !is_valid_utf8(text)) continue;
    if (normalized) text = normalize(vocabulary.pipeline.normalizer, to_valid_text({text}).view()).text;
    if (text.empty()) continue;
    first_bytes_.set(static_cast<uint8_t>(text[0]));
    entries_.push_back({token, std::move(text), is_control(vocabulary.kinds[token.id])});
  }
  std::ranges::stable_sort(entries_, {}, &Entry::text);
}

const AddedTokenFinder::Entry* AddedTokenFinder::longest_at(FlaggedView input, size_t begin) const {
  if (!first_bytes_[static_cast<uint8_t>(input.text[begin])]) return nullptr;
  const Entry* longest = nullptr;
  std::span<const Entry> candidates = entries_;
  for (size_t depth = 0; !candidates.empty() && begin + depth < input.text.size(); ++depth) {
    const auto byte_at_depth = [depth](const Entry& entry) {
      return depth < entry.text.size() ? static_cast<uint8_t>(entry.text[depth]) : -1;
    };
    const int byte = static_cast<uint8_t>(input.text[begin + depth]);
    candidates = std::ranges::equal_range(candidates, byte, {}, byte_at_depth);
    if (candidates.empty() || candidates[0].text.size() != depth + 1) continue;
    if (!candidates[0].control || !input.slice(begin, begin + depth + 1).has_literal())
      longest = &candidates[0];
  }
  return longest;
}

void AddedTokenFinder::split(FlaggedView input, std::vector<int32_t>& ids,
                             const std::function<void(FlaggedView, size_t)>& visit) const {
  const std::string_view text = input.text;
  size_t done = 0;
  size_t spaces_end = 0;  // remembered, so that a run of spaces is crossed once
  for (size_t at = 0; at < text.size();) {
    const Entry* entry = longest_at(input, at);
    if (entry == nullptr) {
      ++at;
      continue;
    }
    size_t begin = at;
    size_t end = at += entry->text.size();
    if (entry->single_word && !stands_alone(text, begin, end)) continue;
    if (entry->lstrip) begin = skip_spaces_back(text, begin, done);
    if (entry->rstrip) end = spaces_end = skip_spaces(text, std::max(end, spaces_end));
    if (done < begin) visit(input.slice(done, begin), done);
    if (begin < end) ids.push_back(entry->id);
    done = end;
  }
  if (done < text.size()) visit(input.slice(done, text.size()), done);
}

}  // namespace quern
