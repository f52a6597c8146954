#include "server/replies.h"

#include <algorithm>
#include <ctime>
#include <list>
#include <thread>

#include "base/json_string.h"
#include "server/limits.h"

namespace quern::server {
namespace {

class Replies {
 public:
  Replies(std::shared_ptr<Visit> visit, Plan plan, std::vector<Input> prompts, Wording wording)
      : visit_(std::move(visit)),
        plan_(std::move(plan)),
        prompts_(std::move(prompts)),
        wording_(std::move(wording)) {
    head_ =
        fmt::format(R"({{"id":"{}{}","object":"{}","created":{},"model":{},"choices":[)", wording_.id_prefix,
                    random_id(24), plan_.is_streamed ? wording_.chunk_object : wording_.object,
                    std::time(nullptr), json_string(visit_->model.name()));
    for (size_t prompt = 0; prompt < prompts_.size(); ++prompt) {
      for (int64_t number = 0; number < plan_.choices; ++number) {
        Choice& choice = choices_.emplace_back(*visit_, plan_, prompts_[prompt], number);
        if (!wording_.echoes.empty()) choice.delta.content = wording_.echoes[prompt];
      }
    }
    is_closed_.resize(choices_.size());
  }

  void await_first_token() {
    while (!is_done() && !advance()) continue;
    visit_->count_first_token();
  }

  Response whole() {
    while (!is_done()) advance();
    std::string body = head_;
    for (size_t index = 0; const Choice& choice : choices_) {
      if (index > 0) body += ',';
      body += choice_json(index, wording_.members(index, choice.delta), choice.finish_reason());
      ++index;
    }
    return {body + fmt::format(R"(],"usage":{}}})", usage())};
  }

  int stream(const Send& send) {
    std::string events;
    int status = 200;
    try {
      for (size_t index = 0; index < choices_.size() && !wording_.opening.empty(); ++index)
        add_chunk(events, index, wording_.opening, nullptr);
      for (add_gains(events); !is_done(); add_gains(events)) {
        if (!send(events)) throw ApiError(client_left, "the client has stopped reading");
        events.clear();
        advance();
      }
      if (plan_.streams_usage) events += fmt::format("data: {}],\"usage\":{}}}\n\n", head_, usage());
      events += "data: [DONE]\n\n";
    } catch (...) {
      const ApiError error = visit_->explain_failure();
      status = error.status();
      events = fmt::format("data: {}\n\n", error.json());
    }
    // A client that asks again as soon as it sees the end must find its place free.
    choices_.clear();
    visit_->place.leave();
    send(events);
    return status;
  }

 private:
  bool is_done() const {
    return std::ranges::all_of(choices_,
                               [](const Choice& choice) { return choice.finish_reason() != nullptr; });
  }

  // One step serves all choices, so waiting for the oldest is waiting for any.
  bool advance() {
    constexpr double between_checks = 0.02;  // seconds
    std::this_thread::sleep_until(next_turn_);
    visit_->check();
    double patience = between_checks;
    bool has_moved = false;
    for (Choice& choice : choices_) {
      if (choice.finish_reason() == nullptr) has_moved |= choice.advance(std::exchange(patience, 0));
    }
    // Tokens that come faster than a screen shows them go together. That spares system calls here, and spares
    // the model's thread from waking each reader at each step.
    if (has_moved) next_turn_ = Clock::now() + std::chrono::milliseconds(10);
    return has_moved;
  }

  static std::string choice_json(size_t index, std::string_view members, const char* finish_reason) {
    return fmt::format(R"({{"index":{},{},"finish_reason":{}}})", index, members,
                       finish_reason != nullptr ? json_string(finish_reason) : "null");
  }

  void add_chunk(std::string& events, size_t index, std::string_view members,
                 const char* finish_reason) const {
    events.append("data: ").append(head_).append(choice_json(index, members, finish_reason));
    events += plan_.streams_usage ? "],\"usage\":null}\n\n" : "]}\n\n";
  }

  void add_gains(std::string& events) {
    for (size_t index = 0; Choice& choice : choices_) {
      if (!choice.delta.empty())
        add_chunk(events, index, wording_.members(index, std::exchange(choice.delta, {})), nullptr);
      if (choice.finish_reason() != nullptr && !is_closed_[index]) {
        add_chunk(events, index, wording_.members(index, {}), choice.finish_reason());
        is_closed_[index] = true;
      }
      ++index;
    }
  }

  // A prompt counts once, however many choices it has.
  std::string usage() const {
    int64_t read = 0;
    int64_t cached = 0;
    int64_t written = 0;
    for (const Input& prompt : prompts_) read += std::ssize(prompt.tokens);
    for (int64_t index = 0; const Choice& choice : choices_) {
      if (index++ % plan_.choices == 0) cached += choice.cached_tokens();
      written += choice.generated_tokens();
    }
    return fmt::format(R"({{"prompt_tokens":{},"completion_tokens":{},"total_tokens":{},)"
                       R"("prompt_tokens_details":{{"cached_tokens":{}}}}})",
                       read, written, read + written, cached);
  }

  std::shared_ptr<Visit> visit_;
  Plan plan_;
  std::vector<Input> prompts_;
  Wording wording_;
  std::string head_;  // of each object, up to its choices
  std::list<Choice> choices_;
  std::vector<bool> is_closed_;
  Clock::time_point next_turn_;
};

}  // namespace

Response reply_to(const std::shared_ptr<Visit>& visit, Plan plan, std::vector<Input> prompts,
                  Wording wording) {
  const int64_t count = std::ssize(prompts) * plan.choices;
  if (count > most_choices)
    refuse("n", "the prompts and n make {} replies, and the limit is {}", count, most_choices);
  visit->place.grow_to(count, plan.choices > 1 ? "n" : "prompt");
  const bool is_streamed = plan.is_streamed;
  const auto replies =
      std::make_shared<Replies>(visit, std::move(plan), std::move(prompts), std::move(wording));
  replies->await_first_token();
  if (!is_streamed) return replies->whole();
  return {.type = "text/event-stream",
          .headers = {{"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}},
          .stream = [replies](const Send& send) { return replies->stream(send); }};
}

std::string log_probability_json(double value) {
  constexpr double least = -9999;  // what OpenAI's API gives for a token that cannot come
  return fmt::format("{:#.7g}", value > least ? value : least);
}

}  // namespace quern::server
