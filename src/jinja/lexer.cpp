#include "jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include "base/ascii.h"
#include "jinja/limits.h"
#include "jinja/text.h"

namespace quern::jinja {
namespace {

using Type = Token::Type;
constexpr size_t npos = std::string_view::npos;

// Every kind of line end becomes \n, and the last one goes.
std::string normalize(std::string_view source, int& line) {
  if (source.starts_with("\xEF\xBB\xBF")) source.remove_prefix(3);
  std::string text;
  for (size_t at = 0; at < source.size();) {
    const Character c = character_at(source, at);
    if (c.code < 0) reject("the text is not UTF-8");
    at = c.end;
    if (source.substr(c.begin).starts_with("\r\n")) continue;
    text += c.code == '\r' ? "\n" : source.substr(c.begin, c.end - c.begin);
    if (text.back() == '\n') ++line;
  }
  if (text.ends_with('\n')) text.pop_back();
  line = 1;
  return text;
}

class Lexer {
 public:
  Lexer(std::string_view source, int& line) : source_(source), line_(line) {}

  std::vector<Token> run() {
    for (size_t tag = find_tag(); tag != npos; tag = find_tag()) {
      text_before(tag);
      if (source_[tag + 1] == '#') {
        comment();
      } else if (const size_t end = bare_tag_end(tag, "raw"); end != npos) {
        raw(end);
      } else {
        code(source_.substr(tag, 2));
      }
    }
    if (at_ < source_.size()) take(Type::text, source_.size());
    emit(Type::end, "the end of the template");
    return std::move(tokens_);
  }

 private:
  char peek(size_t offset) const { return offset < source_.size() ? source_[offset] : '\0'; }
  bool has(size_t offset, std::string_view text) const { return source_.substr(offset).starts_with(text); }
  size_t after_sign(size_t offset) const { return offset + (peek(offset) == '-' || peek(offset) == '+'); }
  void emit(Type type, std::string_view text) { tokens_.push_back({type, std::string(text), line_}); }

  void advance(size_t to) {
    line_ += std::count(source_.begin() + at_, source_.begin() + to, '\n');
    at_ = to;
  }

  void take(Type type, size_t end) {
    emit(type, source_.substr(at_, end - at_));
    advance(end);
  }

  size_t find_tag() const {
    size_t tag = source_.find('{', at_);
    while (tag != npos && peek(tag + 1) != '{' && peek(tag + 1) != '%' && peek(tag + 1) != '#') {
      tag = source_.find('{', tag + 1);
    }
    return tag;
  }

  // Emits the text up to a tag, less the space that the tag eats, and steps into the tag.
  void text_before(size_t tag) {
    std::string_view text = source_.substr(at_, tag - at_);
    if (peek(tag + 2) == '-') {
      text = text.substr(0, skip_space_back(text));
    } else if (peek(tag + 2) != '+' && peek(tag + 1) != '{') {
      const size_t last_line = text.rfind('\n') + 1;
      const bool starts_line = last_line > 0 || at_ == 0 || source_[at_ - 1] == '\n';
      if (starts_line && skip_space(text, last_line) == text.size()) text = text.substr(0, last_line);
    }
    if (!text.empty()) emit(Type::text, text);
    advance(after_sign(tag + 2));
  }

  // If a tag closes at `offset`, where the text resumes.
  size_t tag_end(size_t offset, std::string_view close) const {
    const size_t end = after_sign(offset) + 2;
    if (!has(end - 2, close)) return npos;
    if (peek(offset) == '-') return skip_space(source_, end);
    if (peek(offset) == '+') return close == "}}" ? npos : end;
    return end + (close != "}}" && peek(end) == '\n');
  }

  // If the tag is {% word %}, where the text resumes.
  size_t bare_tag_end(size_t tag, std::string_view word) const {
    const size_t begin = skip_space(source_, after_sign(tag + 2));
    if (peek(tag + 1) != '%' || !has(begin, word)) return npos;
    const size_t close = skip_space(source_, begin + word.size());
    return word == "raw" && has(close, "%}") ? close + 2 : tag_end(close, "%}");  // raw keeps its newline
  }

  void comment() {
    const size_t close = source_.find("#}", at_);
    if (close == npos) reject("a comment is never closed");
    const bool has_sign = close > at_ && after_sign(close - 1) == close;
    advance(tag_end(has_sign ? close - 1 : close, "#}"));
  }

  void raw(size_t begin) {
    size_t tag = source_.find("{%", begin);
    while (tag != npos && bare_tag_end(tag, "endraw") == npos) tag = source_.find("{%", tag + 2);
    if (tag == npos) reject("a raw block is never closed");
    advance(begin);
    text_before(tag);
    advance(bare_tag_end(tag, "endraw"));
  }

  void code(std::string_view open) {
    const std::string_view close = open == "{{" ? "}}" : "%}";
    const int first_line = line_;
    emit(Type::symbol, open);
    int braces = 0;  // inside a dict, }} does not close the tag
    while (true) {
      advance(skip_space(source_, at_));
      if (at_ == source_.size()) reject("the '{}' of line {} is never closed", open, first_line);
      if (const size_t end = tag_end(at_, close); braces == 0 && end != npos) {
        emit(Type::symbol, close);
        return advance(end);
      }
      const char c = source_[at_];
      braces += (c == '{') - (c == '}');
      if (c == '"' || c == '\'') {
        string(c);
      } else if (is_ascii_digit(c)) {
        number();
      } else {
        name_or_symbol();
      }
    }
  }

  size_t word_end(size_t offset) const {
    while (offset < source_.size()) {
      const Character c = character_at(source_, offset);
      if (c.code != '_' && !is_letter(c.code) && !is_digit(c.code)) break;
      offset = c.end;
    }
    return offset;
  }

  void name_or_symbol() {
    const size_t end = word_end(at_);
    if (end - at_ > max_name_bytes) reject("a name is longer than the limit of {} bytes", max_name_bytes);
    if (end > at_) return take(Type::name, end);
    for (const std::string_view pair : {"//", "**", "==", "!=", "<=", ">="}) {
      if (has(at_, pair)) return take(Type::symbol, at_ + 2);
    }
    take(Type::symbol, character_at(source_, at_).end);  // the parser rejects those that mean nothing
  }

  size_t digits_end(size_t offset) const {
    while (is_ascii_digit(peek(offset)) || (peek(offset) == '_' && is_ascii_digit(peek(offset + 1))))
      ++offset;
    return offset;
  }

  void number() {
    const size_t whole = digits_end(at_);
    size_t end = whole;
    if (source_[at_ - 1] != '.') {  // pairs.0.1 is two subscripts
      if (peek(end) == '.' && is_ascii_digit(peek(end + 1))) end = digits_end(end + 1);
      if ((peek(end) == 'e' || peek(end) == 'E') && is_ascii_digit(peek(after_sign(end + 1)))) {
        end = digits_end(after_sign(end + 1));
      }
    }
    take(end == whole ? Type::integer : Type::real, end);
    std::erase(tokens_.back().text, '_');
  }

  void string(char quote) {
    std::string text;
    size_t offset = at_ + 1;
    while (peek(offset) != quote) {
      if (offset + 1 >= source_.size()) reject("a string is never closed");
      const char c = source_[offset++];
      text += c == '\\' ? escape(offset) : std::string(1, c);
    }
    emit(Type::string, text);
    advance(offset + 1);
  }

  // Decodes what follows a backslash. As in Python, an unknown escape keeps its backslash.
  std::string escape(size_t& offset) const {
    const char c = source_[offset];
    if (c >= '0' && c <= '7') return coded_character(offset, 8, 3);
    ++offset;
    if (c == 'x') return coded_character(offset, 16, 2);
    if (c == 'u') return coded_character(offset, 16, 4);
    if (c == 'U') return coded_character(offset, 16, 8);
    if (c == 'N') reject("the \\N escape is not supported");
    if (c == '\n') return "";
    const size_t index = std::string_view("abfnrtv\\'\"").find(c);
    return index == npos ? std::string{'\\', c} : std::string{"\a\b\f\n\r\t\v\\'\""[index]};
  }

  std::string coded_character(size_t& offset, int base, size_t width) const {
    const std::string_view digits = source_.substr(offset, width);
    uint32_t code = 0;
    const size_t used =
        std::from_chars(digits.data(), digits.data() + digits.size(), code, base).ptr - digits.data();
    if ((base == 16 && used != width) || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) {
      reject("an escape in a string names no character");
    }
    offset += used;
    return encode_utf8(static_cast<int32_t>(code));
  }

  std::string_view source_;
  size_t at_ = 0;
  int& line_;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source, int& line) {
  const std::string text = normalize(source, line);
  return Lexer(text, line).run();
}

}  // namespace quern::jinja
