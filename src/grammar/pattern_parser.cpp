#include "grammar/pattern_parser.h"

#include <charconv>
#include <optional>

#include "base/ascii.h"
#include "base/utf8.h"

namespace quern::grammar {
namespace {

CodeSet only(char32_t code) { return {{code, code}}; }
bool is_one_code(const CodeSet& set) { return set.size() == 1 && set[0].first == set[0].last; }

CodeSet joined(CodeSet ranges) {
  std::ranges::sort(ranges, {}, &CodeRange::first);
  CodeSet set;
  for (const CodeRange range : ranges) {
    if (set.empty() || range.first > set.back().last + 1) set.push_back(range);
    set.back().last = std::max(set.back().last, range.last);
  }
  return set;
}

CodeSet all_but(const CodeSet& set) {
  CodeSet others;
  char32_t next = 0;
  for (const CodeRange range : set) {
    if (range.first > next) others.push_back({next, range.first - 1});
    next = range.last + 1;
  }
  if (next <= last_code) others.push_back({next, last_code});
  return others;
}

CodeSet named_class(char letter) {
  switch (letter) {
    case 'd': return {{'0', '9'}};
    case 'w': return {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    case 's': {
      CodeSet set = {{'\t', '\r'}, {0x2000, 0x200A}, {0x2028, 0x2029}};
      for (const char32_t code : {0x20, 0xA0, 0x1680, 0x202F, 0x205F, 0x3000, 0xFEFF})
        set.push_back({code, code});
      return joined(set);
    }
    default: return all_but(named_class(letter - 'A' + 'a'));
  }
}

class PatternParser {
  using enum Expression::Kind;

 public:
  PatternParser(std::string_view source, std::string_view place)
      : source_(source), rest_(source), place_(place) {}

  Pattern parse() {
    Pattern pattern;
    if (rest_.starts_with("^(?=") || rest_.starts_with("^(?!")) {
      take("^");
      for (bool is_wanted = false; (is_wanted = take("(?=")) || take("(?!");)
        (is_wanted ? pattern.wanted : pattern.unwanted).push_back(anchored(group_body()));
      pattern.wanted.push_back(anchored(alternative()));
      if (rest_.starts_with('|')) lacks("a lookahead in one branch of |");
    } else {
      pattern.wanted.push_back(alternatives());
    }
    if (!rest_.empty()) reject("a ) that closes nothing");
    return pattern;
  }

 private:
  std::string found(std::string_view what) const {
    return fmt::format("the pattern has {} near byte {}", what, source_.size() - rest_.size());
  }
  [[noreturn]] void reject(std::string_view what) const { malformed(place_, found(what) + "; mend it"); }
  [[noreturn]] void lacks(std::string_view what) const {
    refuse(place_, found(what) + "; write it with classes, groups and repeats");
  }

  bool take(std::string_view text) {
    const bool is_next = rest_.starts_with(text);
    if (is_next) rest_.remove_prefix(text.size());
    return is_next;
  }

  char32_t take_code() {
    if (rest_.empty()) reject("an unfinished class or escape");
    const Utf8Character next = first_character(rest_);
    rest_.remove_prefix(next.size);
    return next.code;
  }

  // Of exactly so many digits, or of all that there are.
  uint32_t take_number(int base, size_t digits = std::string_view::npos) {
    const std::string_view text = rest_.substr(0, digits);
    uint32_t number = 0;
    const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
    const size_t size = stop - text.data();
    if (error != std::errc() || (digits != std::string_view::npos && size != digits)) reject("a bad number");
    rest_.remove_prefix(size);
    return number;
  }

  static Expression anchored(Expression expression) {
    Expression result{sequence, {Expression{begin}}};
    result.parts.push_back(std::move(expression));
    return result;
  }

  Expression alternatives() {
    Expression result{choice};
    do {
      result.parts.push_back(alternative());
    } while (take("|"));
    return result;
  }

  Expression alternative() {
    Expression result{sequence};
    while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') result.parts.push_back(term());
    return result;
  }

  Expression term() {
    if (take("^")) return {begin};
    if (take("$")) return {end};
    if (quantifier()) reject("a repeat of nothing");
    Expression single = atom();
    const std::optional<Counts> times = quantifier();
    if (!times) return single;
    take("?");  // a lazy repeat matches the same strings
    Expression result{.kind = repeat, .times = *times};
    result.parts.push_back(std::move(single));
    return result;
  }

  std::optional<Counts> quantifier() {
    if (take("*")) return Counts{0, unlimited};
    if (take("+")) return Counts{1, unlimited};
    if (take("?")) return Counts{0, 1};
    if (rest_.size() < 2 || rest_[0] != '{' || !(is_ascii_digit(rest_[1]) || rest_[1] == ',')) return {};
    take("{");
    Counts times{take_number(10)};
    times.most = !take(",") ? times.least : rest_.starts_with('}') ? unlimited : take_number(10);
    if (!take("}") || times.is_empty()) reject("a bad count of repeats");
    return times;
  }

  Expression atom() {
    if (take("(")) return group();
    if (take("[")) return {.kind = character, .codes = bracketed()};
    if (take(".")) return {.kind = character, .codes = all_but({{10, 10}, {13, 13}, {0x2028, 0x2029}})};
    return {.kind = character, .codes = take("\\") ? escape() : only(take_code())};
  }

  Expression group() {
    if (take("?=") || take("?!")) lacks("a lookahead that does not follow its opening ^");
    if (take("?<=") || take("?<!")) lacks("a lookbehind");
    if (take("?<") || take("?P<")) {
      while (!rest_.empty() && (is_ascii_word(rest_[0]) || rest_[0] == '_')) rest_.remove_prefix(1);
      if (!take(">")) reject("a bad name for a group");
    } else if (!take("?:") && take("?")) {
      lacks("flags or a special group");
    }
    return group_body();
  }

  Expression group_body() {
    if (++depth_ > max_group_depth) refuse_past(place_, max_group_depth, "groups inside each other");
    Expression body = alternatives();
    if (!take(")")) reject("a ( that is never closed");
    --depth_;
    return body;
  }

  CodeSet bracketed() {
    const bool is_negated = take("^");
    CodeSet ranges;
    while (!take("]")) {
      CodeSet from = class_member();
      if (!rest_.starts_with("-]") && take("-")) {
        const CodeSet to = class_member();
        if (is_one_code(from) && is_one_code(to)) {
          from[0].last = to[0].first;
          if (from[0].is_empty()) reject("a range that runs backwards");
        } else {  // as in [\w-.]
          ranges.push_back({'-', '-'});
          ranges.insert(ranges.end(), to.begin(), to.end());
        }
      }
      ranges.insert(ranges.end(), from.begin(), from.end());
    }
    return is_negated ? all_but(joined(ranges)) : joined(ranges);
  }

  CodeSet class_member() {
    if (rest_.starts_with("[:") && rest_.size() > 2 && is_ascii_word(rest_[2])) lacks("a POSIX class");
    if (take("\\b")) return only('\b');
    return take("\\") ? escape() : only(take_code());
  }

  CodeSet escape() {
    const char32_t code = take_code();
    const auto letter = static_cast<char>(code);
    if (code > 0x7F || !is_ascii_word(letter)) return only(code);
    if (std::string_view("dDwWsS").find(letter) != std::string_view::npos) return named_class(letter);
    if (const size_t at = std::string_view("tnvfr").find(letter); at != std::string_view::npos)
      return only('\t' + at);
    if (letter == '0' && (rest_.empty() || !is_ascii_digit(rest_[0]))) return only(0);
    if (letter == 'x') return only(take_number(16, 2));
    if (letter == 'u') return only(unicode_escape());
    lacks(fmt::format("the escape \\{}", letter));
  }

  char32_t unicode_escape() {
    if (take("{")) {
      const char32_t code = take_number(16);
      if (code > last_code || !take("}")) reject("a bad code point");
      return code;
    }
    const char32_t code = take_number(16, 4);
    const std::string_view after = rest_;
    if (code >> 10 == 0xD800 >> 10 && !rest_.starts_with("\\u{") && take("\\u")) {
      const char32_t low = take_number(16, 4);
      if (low >> 10 == 0xDC00 >> 10) return from_surrogates(code, low);
    }
    rest_ = after;
    return code;
  }

  std::string_view source_;
  std::string_view rest_;
  std::string_view place_;
  int depth_ = 0;
};

}  // namespace

Pattern parse_pattern(std::string_view source, std::string_view place) {
  return PatternParser(source, place).parse();
}

}  // namespace quern::grammar
