// Drives JsonConstraint by lines of standard input. Bytes go both ways in hexadecimal.
//
//   token BYTES    adds to the vocabulary, before any other command. No answer
//   schema BYTES   answers "ok", or an error's code and message
//   read ID...     answers "refused", "unfinished", "may_end" or "must_end"
//   time ID...     answers the microseconds that each token took
//   walk SEED      samples tokens; answers "finished", "unfinished" or "dead_end", and their bytes
//   audit SEED     the same, or "wrong_mask" if a mask differs from trying each token's bytes in turn
//
// After a schema that was refused, the last four answer "no_schema".
#include <chrono>
#include <iostream>
#include <random>
#include <sstream>

#include "grammar/json_constraint.h"
#include "grammar/masks.h"

namespace {

using namespace quern;

std::string read_bytes(std::istream& arguments) {
  std::string digits;
  arguments >> digits;
  std::string bytes;
  for (size_t at = 0; at < digits.size(); at += 2) {
    uint8_t byte = 0;
    std::from_chars(&digits[at], &digits[at + 2], byte, 16);
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

std::string answer(std::string verdict, std::string_view bytes) {
  verdict += ' ';
  for (const uint8_t byte : bytes) verdict += {"0123456789abcdef"[byte / 16], "0123456789abcdef"[byte % 16]};
  return verdict;
}

// Follows a reply with none of the shortcuts and caches, and with caches so small that they are always full.
class Auditor {
 public:
  Auditor(std::string_view schema, const TokenTrie& trie)
      : grammar_(grammar::compile_schema(schema)), cramped_(grammar_, trie, 8 << 10) {}

  bool agrees(const std::vector<std::string>& pieces, const std::vector<float>& logits) {
    const grammar::TokenMask& mask = cramped_.after(position_);
    for (size_t id = 0; id < pieces.size(); ++id) {
      const bool is_allowed = after(pieces[id]).has_value();
      if (is_allowed != (logits[id] == 0) || is_allowed != (mask[id / 64] >> id % 64 & 1)) return false;
    }
    return true;
  }

  void advance(std::string_view piece) { position_ = after(piece).value_or(position_); }

 private:
  std::optional<grammar::Position> after(std::string_view piece) const {
    std::optional<grammar::Position> at = piece.empty() ? std::nullopt : step(grammar_, position_, piece[0]);
    for (size_t i = 1; at && i < piece.size(); ++i) at = step(grammar_, *at, piece[i]);
    return at;
  }

  grammar::Grammar grammar_;
  grammar::Masks cramped_;
  grammar::Position position_ = start_of(grammar_);
};

class Driver {
 public:
  void add_token(std::string piece) { pieces_.push_back(std::move(piece)); }

  std::string run(const std::string& command, std::istream& arguments) {
    if (command == "schema") return set_schema(read_bytes(arguments));
    if (schema_.empty()) return "no_schema";
    JsonConstraint constraint(schema_, trie_);
    if (command == "read" || command == "time") return read(constraint, arguments, command == "time");
    unsigned seed = 0;
    arguments >> seed;
    return walk(constraint, seed, command == "audit");
  }

 private:
  std::string set_schema(const std::string& schema) {
    if (!trie_) {
      trie_ = make_token_trie(std::vector<std::string_view>(pieces_.begin(), pieces_.end()));
      zeros_.resize(pieces_.size() + 70);  // a model's vocabulary is often padded
    }
    schema_.clear();
    try {
      const JsonConstraint constraint(schema, trie_);
    } catch (const Error& error) {
      return fmt::format("{} {}", static_cast<int>(error.code()), error.what());
    }
    schema_ = schema;
    return "ok";
  }

  std::string read(JsonConstraint& constraint, std::istream& ids, bool is_timed) {
    using Clock = std::chrono::steady_clock;
    std::string times;
    for (size_t id = 0; ids >> id;) {
      logits_ = zeros_;
      const Clock::time_point start = Clock::now();
      constraint.restrict(logits_);
      if (logits_[id] != 0) return "refused";
      constraint.advance(pieces_[id]);
      if (is_timed) times += std::to_string((Clock::now() - start) / std::chrono::microseconds(1)) + ' ';
    }
    if (is_timed) return times;
    return constraint.must_end() ? "must_end" : constraint.may_end() ? "may_end" : "unfinished";
  }

  std::string walk(JsonConstraint& constraint, unsigned seed, bool is_audited) {
    constexpr unsigned most_tokens = 300;
    std::mt19937 random(seed);
    const auto auditor = is_audited ? std::make_unique<Auditor>(schema_, *trie_) : nullptr;
    std::string text;
    for (unsigned count = 0; count < most_tokens; ++count) {
      logits_ = zeros_;
      constraint.restrict(logits_);
      if (auditor && !auditor->agrees(pieces_, logits_)) return answer("wrong_mask", text);
      std::vector<size_t> allowed;
      for (size_t id = 0; id < logits_.size(); ++id) {
        if (logits_[id] == 0) allowed.push_back(id);
      }
      if (allowed.empty() != constraint.must_end()) return answer("dead_end", text);
      if (allowed.empty() || (constraint.may_end() && random() % 4 == 0)) return answer("finished", text);

      // Closing tokens get ever more chances, or few walks would end.
      size_t id = allowed[random() % allowed.size()];
      for (unsigned chances = count; chances > 0 && !closes(pieces_.at(id)); --chances)
        id = allowed[random() % allowed.size()];
      text += pieces_.at(id);
      constraint.advance(pieces_[id]);
      if (auditor) auditor->advance(pieces_[id]);
    }
    return answer("unfinished", text);
  }

  static bool closes(const std::string& piece) {
    return piece[0] == '"' || piece[0] == ']' || piece[0] == '}';
  }

  std::vector<std::string> pieces_;
  std::shared_ptr<const TokenTrie> trie_;
  std::string schema_;
  std::vector<float> zeros_;
  std::vector<float> logits_;
};

}  // namespace

int main() {
  Driver driver;
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream arguments(line);
    std::string command;
    arguments >> command;
    if (command == "token") {
      driver.add_token(read_bytes(arguments));
    } else {
      std::cout << driver.run(command, arguments) << '\n';
    }
  }
}
