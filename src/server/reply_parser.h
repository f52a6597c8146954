// Sorts a chat reply's text into reasoning, content and tool calls, as it comes. Where the text is cut into
// pieces makes no difference.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "server/dialect.h"
#include "server/tool_calls.h"

namespace quern::server {

class ReplyParser {
 public:
  struct Rules {
    std::span<const Tool> tools;
    bool allows_one_call = false;
    bool halts_at_content = false;
  };

  // What is certain so far. The caller takes it away.
  struct Output {
    std::string reasoning;
    std::string content;
    std::vector<WrittenCall> calls;
  };

  // Why it takes no more text. Content that has a format and a strict tool's call are left to a schema.
  enum class Halt : uint8_t { none, last_call, content, strict_call };

  // A template may open the reasoning itself, which `prompt_end` shows. The arguments must outlive this.
  ReplyParser(const Dialect& dialect, const Rules& rules, std::string_view prompt_end);

  void push(std::string_view text);
  void finish();

  Halt halt() const { return halt_; }
  const Tool* strict_tool() const { return strict_tool_; }
  // The reply before the part that it has halted at or is still to come, with any reasoning closed.
  std::string lead_in() const;

  Output output;

 private:
  enum class Part : uint8_t { undecided, header, reasoning, content, call };

  std::string_view unread() const { return std::string_view(text_).substr(read_); }
  // Each returns whether it has moved on to another part.
  bool step();
  bool decide();
  bool read_header();
  bool read_reasoning();
  bool read_content();
  bool read_call();
  bool resume_content(size_t end);

  bool pass_until(std::string_view marker, std::string& target);
  void add_text(std::string_view text, std::string& target);
  bool take_calls(std::string_view text);
  void begin_call(size_t body);
  void begin_after(size_t end, Part part);

  const Dialect& dialect_;
  Rules rules_;
  std::string text_;
  bool is_whole_ = false;
  Halt halt_ = Halt::none;
  const Tool* strict_tool_ = nullptr;

  Part part_ = Part::undecided;
  size_t part_start_ = 0;
  size_t read_ = 0;       // what lies before has been passed on or dropped
  size_t call_body_ = 0;  // after the call's opener
  size_t searched_ = 0;   // for its closer
  std::string_view reasoning_closer_;
  bool trims_start_ = false;
  // With channels, a line break parts two messages of one kind.
  bool has_reasoned_ = false;
  bool has_answered_ = false;
  bool owes_break_ = false;
};

}  // namespace quern::server
