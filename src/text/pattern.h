#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

struct pcre2_real_code_8;

namespace quern {

// A regular expression in the dialect of tokenizer.json, Oniguruma's, run by PCRE2. What the two read
// differently is translated or refused. Safe to use from several threads.
class Pattern {
 public:
  // The backtracking left to one text, however many patterns and pieces it goes through. Each piece adds
  // enough to go over it many times, but not for quadratic or exponential work.
  struct Budget {
    uint64_t steps = 10'000'000;
  };

  explicit Pattern(std::string source);

  // Visits, in order, each match and each stretch between two, except empty ones. `text` must be valid UTF-8.
  void split(std::string_view text, Budget& budget, const std::function<void(std::string_view)>& visit) const;

 private:
  std::string source_;
  std::shared_ptr<pcre2_real_code_8> code_;
};

// The pattern that matches just `text`.
std::string literal_pattern(std::string_view text);

// The patterns that tokenizer.json's ByteLevel and Digits steps stand for.
inline constexpr const char* gpt2_pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
inline constexpr const char* digit_pattern = R"(\p{N})";
inline constexpr const char* digits_pattern = R"(\p{N}+)";

}  // namespace quern
