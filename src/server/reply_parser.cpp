#include "server/reply_parser.h"

#include <algorithm>

#include "base/ascii.h"

namespace quern::server {
namespace {

constexpr std::string_view white_space = " \t\r\n";
constexpr size_t nowhere = std::string_view::npos;

size_t leading_space(std::string_view text) {
  return std::min(text.find_first_not_of(white_space), text.size());
}

// How much of the end of `text` may turn out to be `marker`.
size_t begun_marker(std::string_view text, std::string_view marker) {
  size_t size = std::min(text.size(), marker.size());
  while (size > 0 && !text.ends_with(marker.substr(0, size))) --size;
  return size;
}

}  // namespace

ReplyParser::ReplyParser(const Dialect& dialect, const Rules& rules, std::string_view prompt_end)
    : dialect_(dialect), rules_(rules), part_(dialect.has_channels() ? Part::header : Part::undecided) {
  for (const auto& [opener, closer] : reasoning_brackets) {
    if (!ascii_trimmed(prompt_end).ends_with(opener)) continue;
    reasoning_closer_ = closer;
    begin_after(0, Part::reasoning);
  }
}

void ReplyParser::push(std::string_view text) {
  if (halt_ != Halt::none) return;
  text_ += text;
  while (halt_ == Halt::none && step()) continue;
}

void ReplyParser::finish() {
  is_whole_ = true;
  push("");
}

std::string ReplyParser::lead_in() const {
  if (dialect_.has_channels())
    return text_.substr(0, part_start_).append(part_start_ > 0 ? channel::start : "");
  if (part_ == Part::reasoning) return fmt::format("{}\n{}\n\n", text_, reasoning_closer_);
  return text_.substr(0, part_start_);
}

bool ReplyParser::step() {
  switch (part_) {
    case Part::undecided: return decide();
    case Part::header: return read_header();
    case Part::reasoning: return read_reasoning();
    case Part::content: return read_content();
    case Part::call: return read_call();
  }
  return false;
}

void ReplyParser::begin_after(size_t end, Part part) {
  part_start_ = read_ = end;
  part_ = part;
  trims_start_ = true;
}

void ReplyParser::begin_call(size_t body) {
  call_body_ = searched_ = body;
  part_ = Part::call;
}

// Reasoning and a bare call count only at the start, so that an answer can quote them.
bool ReplyParser::decide() {
  const size_t start = read_ + leading_space(unread());
  const std::string_view text = std::string_view(text_).substr(start);
  part_start_ = start;
  for (const auto& [opener, closer] : reasoning_brackets) {
    if (text.starts_with(opener)) {
      reasoning_closer_ = closer;
      begin_after(start + opener.size(), Part::reasoning);
      return true;
    }
    if (opener.starts_with(text) && !is_whole_) return false;
  }
  part_ = Part::content;
  if (dialect_.calls->syntax == Syntax::bare_json && !rules_.tools.empty() && text.starts_with('{'))
    begin_call(start);
  return true;
}

bool ReplyParser::read_header() {
  const size_t size = unread().find(channel::body);
  if (size == nowhere) {
    // A reply that never began a header is plain text.
    if (is_whole_ && unread().find("<|") == nowhere) add_text(unread(), output.content);
    return false;
  }
  const std::string_view header = unread().substr(0, size);
  const size_t recipient = header.find(ascii_trimmed(dialect_.calls->before_name));
  if (recipient != nowhere) {
    begin_call(read_ + recipient);
  } else {
    part_ = header.find("<|channel|>analysis") != nowhere ? Part::reasoning : Part::content;
    reasoning_closer_ = channel::end;
  }
  read_ += size + channel::body.size();
  trims_start_ = false;
  owes_break_ = part_ == Part::reasoning ? has_reasoned_ : has_answered_;
  return true;
}

bool ReplyParser::read_reasoning() {
  if (!pass_until(reasoning_closer_, output.reasoning)) return false;
  begin_after(text_.find(reasoning_closer_, read_) + reasoning_closer_.size(),
              dialect_.has_channels() ? Part::header : Part::undecided);
  return true;
}

bool ReplyParser::read_content() {
  const std::string_view marker = dialect_.has_channels() ? channel::end
                                  : rules_.tools.empty()  ? ""
                                                          : dialect_.calls->opener;
  if (!pass_until(marker, output.content) || halt_ != Halt::none) return false;
  const size_t start = text_.find(marker, read_);
  if (dialect_.has_channels()) {
    begin_after(start + marker.size(), Part::header);
  } else {
    part_start_ = start;
    begin_call(start + marker.size());
  }
  return true;
}

bool ReplyParser::read_call() {
  const CallStyle& style = *dialect_.calls;
  const std::string_view body = std::string_view(text_).substr(call_body_);
  if (const Tool* tool = tool_being_called(body, style, rules_.tools); tool != nullptr && tool->is_strict) {
    strict_tool_ = tool;
    halt_ = Halt::strict_call;
    return false;
  }
  for (size_t end = 0; !style.closer.empty() && (end = text_.find(style.closer, searched_)) != nowhere;) {
    searched_ = end + style.closer.size();
    if (const std::string_view text = body.substr(0, end - call_body_); !take_calls(text)) {
      // After an offered tool's name, the closer may be inside one of the call's strings.
      if (tool_being_called(text, style, rules_.tools) != nullptr) continue;
      return resume_content(end);
    }
    if (halt_ != Halt::strict_call)
      begin_after(searched_, dialect_.has_channels() ? Part::header : Part::content);
    return true;
  }
  if (!is_whole_ || take_calls(body)) return false;
  if (!style.closer.empty() && tool_being_called(body, style, rules_.tools) == nullptr)
    return resume_content(text_.size());
  add_text(trims_start_ ? unread().substr(leading_space(unread())) : unread(), output.content);
  return false;
}

// What is not a call after all is shown as it was written. Of the openers before `end`, the last may begin
// one.
bool ReplyParser::resume_content(size_t end) {
  part_ = Part::content;
  if (dialect_.has_channels()) return true;
  if (trims_start_) read_ += leading_space(unread());
  const size_t stop = std::max(text_.rfind(dialect_.calls->opener, end), call_body_);
  std::string_view text = unread().substr(0, stop - read_);
  text = text.substr(0, text.find_last_not_of(white_space) + 1);
  add_text(text, output.content);
  read_ += text.size();
  return true;
}

bool ReplyParser::take_calls(std::string_view text) {
  std::vector<WrittenCall> calls = read_calls(text, *dialect_.calls, rules_.tools);
  for (WrittenCall& call : calls) {
    if (call.tool->is_strict) {
      strict_tool_ = call.tool;
      halt_ = Halt::strict_call;
      break;
    }
    output.calls.push_back(std::move(call));
    if (!rules_.allows_one_call) continue;
    halt_ = Halt::last_call;
    break;
  }
  return !calls.empty();
}

// Holds back what may be the marker, and the white space before it. Returns whether the marker has come.
bool ReplyParser::pass_until(std::string_view marker, std::string& target) {
  if (trims_start_) read_ += leading_space(unread());
  std::string_view text = unread();
  const size_t found = marker.empty() ? nowhere : text.find(marker);
  if (found != nowhere || (!marker.empty() && !is_whole_)) {
    text = text.substr(0, found != nowhere ? found : text.size() - begun_marker(text, marker));
    text = text.substr(0, text.find_last_not_of(white_space) + 1);
  }
  add_text(text, target);
  read_ += text.size();
  return found != nowhere;
}

void ReplyParser::add_text(std::string_view text, std::string& target) {
  if (text.empty()) return;
  const bool is_content = &target == &output.content;
  if (is_content && rules_.halts_at_content) {
    halt_ = Halt::content;
    return;
  }
  if (std::exchange(owes_break_, false)) target += '\n';
  target += text;
  trims_start_ = false;
  (is_content ? has_answered_ : has_reasoned_) = true;
}

}  // namespace quern::server
