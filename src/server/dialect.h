// How a language model marks its reasoning and writes its tool calls.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "server/vocabulary.h"

namespace quern::server {

enum class Syntax : uint8_t {
  json,       // objects with a name and arguments, perhaps in an array
  bare_json,  // the same, as the whole reply and with no marker
  tags,       // <function=NAME><parameter=KEY>VALUE</parameter></function>
  named,      // NAME[ARGS]{...}
  unquoted,   // call:NAME{key:<|"|>value<|"|>}
  channels,   // each part of a reply is a message, whose header says what it is
};

// A call is `opener`, `before_name`, the name, `after_name`, the arguments and `closer`.
struct CallStyle {
  std::string_view name;
  Syntax syntax;
  std::string_view opener;
  std::string_view before_name;
  std::string_view after_name;
  std::string_view closer;  // empty: the reply's end

  std::string opening(std::string_view tool) const;
  // Up to the name, which is to come as a JSON string.
  std::string opening_for_name() const;
};

struct Brackets {
  std::string_view opener;
  std::string_view closer;
};

inline constexpr std::array<Brackets, 3> reasoning_brackets = {
    {{"<think>", "</think>"}, {"[THINK]", "[/THINK]"}, {"<|channel>thought", "<channel|>"}}};

namespace channel {
inline constexpr std::string_view start = "<|start|>assistant";
inline constexpr std::string_view body = "<|message|>";
inline constexpr std::string_view end = "<|end|>";
inline constexpr std::string_view answer = "<|channel|>final<|message|>";
}  // namespace channel

struct Dialect {
  const CallStyle* calls = nullptr;
  // Of the template. If it shows no tools in a style that is known, the server words them itself.
  bool shows_tools = false;
  bool takes_system = false;
  bool takes_effort = false;       // reasoning_effort
  bool switches_thinking = false;  // enable_thinking
  // Markers that are control tokens, which a reply's text leaves out.
  std::vector<std::pair<int32_t, std::string_view>> hidden_markers;

  bool has_channels() const { return calls->syntax == Syntax::channels; }
};

// By what the chat template makes of a few conversations.
Dialect find_dialect(const Vocabulary& vocabulary);

}  // namespace quern::server
