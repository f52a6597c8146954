#include "text/added_tokens.h"

#include <algorithm>
#include <tuple>

#include "base/ascii.h"
#include "base/utf8.h"
#include "text/normalizer.h"
#include "text/unicode.h"

namespace quern {
namespace {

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

// Files often fail to call these special. A template may join "<|", a role and "|>", or write eos_token.
bool is_evident_marker(const Vocabulary& vocabulary, int32_t id) {
  const std::string& text = vocabulary.tokens[id];
  return is_control(vocabulary.kinds[id]) || id == vocabulary.bos || id == vocabulary.eos ||
         is_reply_marker(text) || (text.starts_with("<|") && text.ends_with("|>"));
}

// Words, signs and runs of spaces are added tokens too, and a template holds them by chance.
bool mixes_words_and_signs(std::string_view text) {
  const auto is_sign = [](char c) { return c > ' ' && c <= '~' && !is_ascii_word(c); };
  return std::ranges::any_of(text, is_ascii_word) && std::ranges::any_of(text, is_sign);
}

}  // namespace

AddedTokenFinder::AddedTokenFinder(const Vocabulary& vocabulary, bool normalized) {
  for (const AddedToken& token : vocabulary.added) {
    const std::string& text = vocabulary.tokens[token.id];
    // Valid text cannot hold an invalid token, except as part of a character.
    if (token.normalized != normalized || !is_valid_utf8(text)) continue;
    entries_.push_back({token, text, is_evident_marker(vocabulary, token.id)});
  }
  index_entries();
  find_markers_in(vocabulary.chat_template);
  find_markers_in(vocabulary.tool_template);
  if (!normalized) return;
  for (Entry& entry : entries_) {
    if (entry.as_spelled) continue;
    entry.text = normalize(vocabulary.pipeline.normalizer, to_valid_text({entry.text}).view()).text;
  }
  index_entries();
}

void AddedTokenFinder::index_entries() {
  std::erase_if(entries_, [](const Entry& entry) { return entry.text.empty(); });
  std::ranges::sort(entries_, {}, [](const Entry& entry) { return std::tie(entry.text, entry.id); });
  entries_.erase(std::ranges::unique(entries_, {}, &Entry::text).begin(), entries_.end());
  for (int32_t previous = -1; Entry& entry : entries_) {
    first_bytes_.set(static_cast<uint8_t>(entry.text[0]));
    entry.shorter = previous++;
    while (entry.shorter >= 0 && !entry.text.starts_with(entries_[entry.shorter].text)) {
      entry.shorter = entries_[entry.shorter].shorter;
    }
  }
}

void AddedTokenFinder::find_markers_in(std::string_view chat_template) {
  FlaggedText source;
  source.append(chat_template, false);
  std::vector<bool> seen(entries_.size());
  for (size_t at = 0; at < chat_template.size(); ++at) {
    if (const Entry* entry = longest_at(source.view(), at)) seen[entry - entries_.data()] = true;
  }
  for (size_t i = 0; i < entries_.size(); ++i) {
    if (seen[i] && mixes_words_and_signs(entries_[i].text)) entries_[i].is_marker = true;
  }
}

// Whatever entry the text starts with, the last entry that sorts before the text starts with it too.
const AddedTokenFinder::Entry* AddedTokenFinder::longest_at(FlaggedView input, size_t begin) const {
  const std::string_view rest = input.text.substr(begin);
  if (!first_bytes_[static_cast<uint8_t>(rest[0])]) return nullptr;
  const auto text_of = [](const Entry& entry) { return std::string_view(entry.text); };
  auto index = std::ranges::upper_bound(entries_, rest, {}, text_of) - entries_.begin() - 1;
  if (index < 0) return nullptr;
  const size_t shared = std::ranges::mismatch(rest, entries_[index].text).in1 - rest.begin();
  const size_t first_literal = input.slice(begin, begin + shared).first_literal();
  for (; index >= 0; index = entries_[index].shorter) {
    const Entry& entry = entries_[index];
    if (entry.text.size() <= shared && (!entry.is_marker || entry.text.size() <= first_literal))
      return &entry;
  }
  return nullptr;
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
