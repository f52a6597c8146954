#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace quern {

// Valid UTF-8 with a flag for each byte that says whether it is literal: the form of MarkedText that is easy
// to keep true through edits.
struct FlaggedView {
  std::string_view text;
  std::string_view flags;

  FlaggedView slice(size_t begin, size_t end) const {
    return {text.substr(begin, end - begin), flags.substr(begin, end - begin)};
  }
  size_t first_literal() const { return flags.find('\1'); }
  bool has_literal() const { return first_literal() != std::string_view::npos; }
};

struct FlaggedText {
  std::string text;
  std::string flags;

  FlaggedView view() const { return {text, flags}; }
  void append(FlaggedView more) {
    text += more.text;
    flags += more.flags;
  }
  void append(std::string_view more, bool literal) {
    text += more;
    flags.append(more.size(), literal ? '\1' : '\0');
  }
};

}  // namespace quern
