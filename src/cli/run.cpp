#include <algorithm>
#include <exception>

#include "cli/commands.h"
#include "cli/conversation.h"
#include "cli/input.h"
#include "cli/library.h"
#include "cli/terminal.h"

namespace quern::cli {
namespace {

// Streams a model's replies to standard output.
class Speaker {
 public:
  Speaker(Context context, const Tokenizer& tokenizer, const Arguments& arguments, bool is_chat,
          Console& console)
      : context_(std::move(context)),
        tokenizer_(tokenizer),
        arguments_(arguments),
        console_(console),
        options_(options_for(arguments.sampler)) {
    for (const std::string& stop : arguments.stop_strings) stops_.push_back(stop.c_str());
    options_.reporter = console.reporter();
    options_.flags = is_chat ? QUERN_NEW_TEXT : 0;
    options_.max_tokens = std::max<int64_t>(arguments.max_tokens, 0);
    options_.stop_strings = stops_.data();
    options_.stop_string_count = stops_.size();
    options_.user = this;
    options_.on_token = [](void* self, const quern_token_event* event) {
      return static_cast<Speaker*>(self)->show({event->text, event->length}) ? 1 : 0;
    };
    if (options_.temperature > 0) console.note("seed: {}", options_.seed);
  }
  Speaker(const Speaker&) = delete;
  Speaker& operator=(const Speaker&) = delete;

  int64_t context_tokens() const { return options_of(context_).context_tokens; }

  // An interruption cuts the reply short, and is left for the caller to see.
  std::string reply_to(const Tokens& prompt) {
    reply_.clear();
    if (arguments_.max_tokens == 0) return reply_;
    quern_generate_result result{sizeof result};
    call(quern_generate, context_.get(), tokenizer_.get(), prompt.data(), prompt.size(), &options_, &result);
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
    ++options_.seed;  // or a question asked again would get the same answer
    console_.end_line();
    report(result, std::ssize(prompt));
    return reply_;
  }

 private:
  // No exception may cross the C API.
  bool show(std::string_view text) noexcept {
    try {
      console_.output(text);
      reply_ += text;
    } catch (...) {
      failure_ = std::current_exception();
    }
    return !failure_ && !interrupted();
  }

  void report(const quern_generate_result& result, int64_t prompt_tokens) const {
    if (result.finish == QUERN_FINISH_CONTEXT_FULL) {
      console_.note("warning: the reply stops here, as the context of {} tokens is full; -c sets its size",
                    context_tokens());
    }
    const auto speed = [](int64_t tokens, double seconds) {
      return tokens > 0 && seconds > 0 ? fmt::format(", {:.1f} t/s", static_cast<double>(tokens) / seconds)
                                       : "";
    };
    // The reply's first token comes from the prompt's evaluation.
    console_.note("[prompt: {} tokens{}{}; reply: {} tokens{}]", prompt_tokens,
                  result.reused_tokens > 0 ? fmt::format(", {} cached", result.reused_tokens) : "",
                  speed(prompt_tokens - result.reused_tokens, result.prompt_seconds), result.generated_tokens,
                  speed(result.generated_tokens - 1, result.generation_seconds));
  }

  Context context_;
  const Tokenizer& tokenizer_;
  const Arguments& arguments_;
  Console& console_;
  quern_generate_options options_;
  std::vector<const char*> stops_;
  std::string reply_;
  std::exception_ptr failure_;
};

// Empty at the end of input. A line goes on if it ends in a backslash, or if more was pasted with it.
std::optional<std::string> read_message(InputFile& keyboard, Console& console) {
  std::string message;
  console.prompt("\n> ");
  while (true) {
    const std::string line = keyboard.read_some();
    if (line.empty() && !message.ends_with('\n')) return std::nullopt;
    if (line.size() > longest_terminal_line) {
      fail(Code::invalid_argument, "a terminal cuts lines at {} bytes: give a longer message with -f",
           longest_terminal_line);
    }
    message += line;
    if (message.ends_with("\\\n")) {
      message.erase(message.size() - 2, 1);
      console.prompt("  ");
    } else if (message.ends_with('\n') && (line.empty() || !keyboard.has_more_waiting())) {
      message.pop_back();
      return message;
    }
  }
}

// Forgets the oldest exchanges until the prompt leaves room for a reply. A message that is too long by
// itself costs none of them.
Tokens fitting_prompt(Conversation& conversation, const std::string& message, int64_t capacity,
                      Console& console) {
  Conversation shortened = conversation;
  Tokens prompt = shortened.prompt_for(message);
  int forgotten = 0;
  for (; std::ssize(prompt) > capacity - capacity / 4 && shortened.forget_oldest(); ++forgotten) {
    prompt = shortened.prompt_for(message);
  }
  if (forgotten > 0 && std::ssize(prompt) <= capacity) {
    console.note("note: the context is full, so the oldest {} forgotten",
                 forgotten == 1 ? "exchange is" : fmt::format("{} exchanges are", forgotten));
    for (; forgotten > 0; --forgotten) conversation.forget_oldest();
  }
  return prompt;
}

void chat(Speaker& speaker, Conversation& conversation, Console& console) {
  console.note("Ctrl-C stops a reply, \\ continues a line, /clear starts again, and /exit or {} leaves.",
               end_of_input_keys);
  InputFile keyboard("-");
  bool leaving = false;  // the last thing typed was Ctrl-C at the prompt
  while (true) {
    std::optional<std::string> message;
    try {
      message = read_message(keyboard, console);
      leaving = false;
      if (!message) return console.prompt("\n");
      if (*message == "/exit") return;
      if (*message == "/clear") {
        while (conversation.forget_oldest()) continue;
      } else if (!message->empty()) {
        const Tokens prompt = fitting_prompt(conversation, *message, speaker.context_tokens(), console);
        conversation.remember(*message, speaker.reply_to(prompt));
      }
    } catch (const Error& error) {
      if (error.code() == Code::context_full || error.code() == Code::invalid_argument) {
        console.note("error: {}", error.what());
      } else if (error.code() != Code::cancelled) {
        throw;
      } else if (!message && dismiss_interruption()) {
        if (std::exchange(leaving, true)) return console.prompt("\n");
        console.note("\nCtrl-C again leaves.");
      }
    }
    if (!dismiss_interruption()) check_interruption();
  }
}

}  // namespace

void run_command(const Arguments& arguments, Console& console) {
  std::optional<std::string> message;
  if (has_input(arguments)) message = read_input(arguments, LastLineBreak::drop, console);
  if (message && message->empty() && !arguments.prompt && !arguments.file) {
    throw UsageError("standard input is empty: give a prompt with -p or -f, or chat in a terminal");
  }

  std::optional<std::string> chat_template;
  if (arguments.chat_template_file) chat_template = read_text_file(*arguments.chat_template_file, console);

  CheckedModel checked = check_model(arguments, console);
  const Tokenizer tokenizer = load_tokenizer(checked.source, console, chat_template);
  Conversation conversation(tokenizer, arguments, console);
  const Tokens prompt = message ? conversation.prompt_for(*message) : Tokens();
  const quern_context_options options = context_options(arguments, console);
  const Model model = load_model(std::move(checked), arguments, options, console);
  Speaker speaker(create_context(model, options), tokenizer, arguments, conversation.is_chat(), console);
  if (!message) return chat(speaker, conversation, console);
  speaker.reply_to(prompt);
  check_interruption();
}

}  // namespace quern::cli
