#include "generation/generation.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "base/utf8.h"
#include "engine/likeliest.h"

namespace quern {
namespace {

constexpr float ruled_out = -std::numeric_limits<float>::infinity();
// A chat template may spell the end of a prompt differently once the reply has followed it.
constexpr int64_t rewritten_tail = 16;

void check_token(const Context& context, int32_t token, const char* holder) {
  const int64_t size = context.model().info().vocabulary_size;
  if (token < 0 || token >= size)
    fail(Code::invalid_argument, "{} holds token {}, but the model's ids are 0 to {}", holder, token,
         size - 1);
}

void check_prompt(const Context& context, std::span<const int32_t> prompt) {
  if (prompt.empty()) fail(Code::invalid_argument, "the prompt has no tokens: give some text to continue");
  const int64_t capacity = context.options().context_tokens;
  if (std::ssize(prompt) > capacity) {
    fail(Code::context_full,
         "the prompt has {} tokens but the context holds {}: shorten the prompt, or use a larger context",
         prompt.size(), capacity);
  }
  for (const int32_t token : prompt) check_token(context, token, "the prompt");
}

GenerateOptions checked(const GenerateOptions& options, const Context& context) {
  if (options.max_tokens < 0)
    fail(Code::invalid_argument, "max_tokens is {}: give a count, or 0 for no limit", options.max_tokens);
  if (!std::ranges::all_of(options.stop_strings, is_valid_utf8))
    fail(Code::invalid_argument, "a stop string is not valid UTF-8, and could cut a character in two");
  for (const auto& [token, bias] : options.biases) {
    check_token(context, token, "the logit bias");
    if (!std::isfinite(bias) && bias != ruled_out)
      fail(Code::invalid_argument, "the bias of token {} is {}: give a number or minus infinity", token,
           bias);
  }
  const auto size = static_cast<size_t>(context.model().info().vocabulary_size);
  if (options.likeliest_count > size) {
    fail(Code::invalid_argument, "cannot list the {} likeliest tokens: the model has {}",
         options.likeliest_count.value_or(0), size);
  }
  return options;
}

std::vector<int32_t> suppressed_tokens(const Tokenizer& tokenizer, const Context& context) {
  std::vector<int32_t> tokens = tokenizer.vocabulary().suppressed;
  std::erase_if(tokens, [&](int32_t token) { return token >= context.model().info().vocabulary_size; });
  std::ranges::sort(tokens);
  return tokens;
}

double log_of_total(std::span<const float> logits) {
  int32_t best = 0;
  find_likeliest(logits, {&best, 1});
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - logits[best]);
  return logits[best] + std::log(total);
}

}  // namespace

const ReplyVocabulary::Arranged& ReplyVocabulary::arranged() const {
  std::call_once(arranging_, [&] {
    std::vector<std::string_view> pieces(tokenizer.size());
    std::vector<int32_t> ends;
    for (int32_t id = 0; id < tokenizer.size(); ++id) {
      if (tokenizer.ends_generation(id)) {
        ends.push_back(id);
      } else if (!tokenizer.is_control(id)) {
        pieces[id] = tokenizer.piece(id);
      }
    }
    arranged_ = {make_token_trie(pieces), std::move(ends)};
  });
  return arranged_;
}

std::shared_ptr<const CompiledSchema> ReplyVocabulary::compiled(const std::string& schema) const {
  std::unique_lock lock(mutex_);
  std::erase_if(schemas_, [](const auto& known) { return known.second.expired(); });
  if (auto shared = schemas_[schema].lock()) return shared;
  lock.unlock();
  auto made = compile_json_schema(schema);
  lock.lock();
  schemas_[schema] = made;
  return made;
}

Generation::Generation(const Context& context, const ReplyVocabulary& vocabulary,
                       std::span<const int32_t> prompt, const GenerateOptions& options)
    : vocabulary_(vocabulary),
      options_(checked(options, context)),
      capacity_(context.options().context_tokens),
      prompt_size_(prompt.size()),
      history_(prompt.begin(), prompt.end()),
      suppressed_(suppressed_tokens(vocabulary.tokenizer, context)),
      sampler_(options.sampler),
      stops_(options.stop_strings),
      detokenizer_(vocabulary.tokenizer, {.skip_control = true, .strip_dummy_prefix = options.new_text}) {
  check_prompt(context, prompt);
  if (options.json_schema)
    constraint_.emplace(vocabulary.compiled(*options.json_schema), vocabulary.arranged().trie);
}

void Generation::start(Context& context, int sequence) {
  sequence_ = sequence;
  phase_start_ = Clock::now();
  context.truncate(sequence, common_length(reusable(), context.tokens(sequence)));
  result_.reused_tokens = context.cached_tokens(sequence);
  context.truncate(sequence, result_.reused_tokens);
}

int64_t Generation::unread(const Context& context) const {
  return std::ssize(history_) - std::ssize(context.tokens(sequence_));
}

void Generation::add_to(std::vector<BatchEntry>& batch, int64_t most, Context& context) {
  const int64_t rest = unread(context);
  int64_t count = std::min(rest, most);
  if (is_reading_prompt() && context.model().info().forgets()) {
    if (rest > rewritten_tail) count = std::min(count, rest - rewritten_tail);
    if (rest == std::min(rewritten_tail, std::ssize(history_) - result_.reused_tokens))
      context.checkpoint(sequence_);
  }
  for (const int32_t token : std::span(history_).last(rest).first(count)) batch.push_back({token, sequence_});
  batch.back().wants_logits = count == rest;
}

std::optional<int64_t> Generation::likeliest_needed(int64_t most) {
  if (constraint_ || options_.likeliest_count || !options_.biases.empty()) return std::nullopt;
  const std::optional<int64_t> needed = sampler_.likeliest_needed(history_, most - std::ssize(suppressed_));
  return needed ? std::optional(*needed + std::ssize(suppressed_)) : std::nullopt;
}

int32_t Generation::choose_from_likeliest(const LogitRow& row) {
  allowed_.clear();
  for (size_t place = 0; place < row.tokens.size(); ++place) {
    if (std::ranges::binary_search(suppressed_, row.tokens[place])) continue;
    row.logits[allowed_.size()] = row.logits[place];
    allowed_.push_back(row.tokens[place]);
  }
  return sampler_.choose_among(allowed_, row.logits.first(allowed_.size()), history_);
}

void Generation::keep_to_schema(std::span<float> logits) {
  if (!constraint_) return;
  std::vector<LogitBias> ends;
  for (const int32_t token : vocabulary_.arranged().end_tokens) {
    if (constraint_->may_end() && token < std::ssize(logits)) ends.push_back({token, logits[token]});
  }
  constraint_->restrict(logits);
  for (const auto& [token, logit] : ends) logits[token] = logit;
}

void Generation::choose_from_all(std::span<float> logits, TokenEvent& event) {
  const std::vector<float> own(logits.begin(), options_.likeliest_count ? logits.end() : logits.begin());
  for (const auto& [token, bias] : options_.biases) logits[token] += bias;
  for (const int32_t token : suppressed_) logits[token] = ruled_out;
  keep_to_schema(logits);
  if (std::ranges::all_of(logits, [](float logit) { return logit == ruled_out; }) &&
      (constraint_ || !options_.biases.empty())) {
    fail(Code::invalid_argument,
         "the schema and the biases rule out every token of this model after {} of the reply's: loosen them",
         result_.generated_tokens);
  }
  event.token = sampler_.choose(logits, history_);
  if (!options_.likeliest_count) return;
  const double log_total = log_of_total(own);
  event.log_probability = own[event.token] - log_total;
  event.likeliest.resize(*options_.likeliest_count);
  find_likeliest(own, event.likeliest);
  for (const int32_t token : event.likeliest)
    event.likeliest_log_probabilities.push_back(own[token] - log_total);
}

std::optional<Finish> Generation::finish_after(int32_t token) const {
  if (vocabulary_.tokenizer.ends_generation(token) && (!options_.ignores_end || constraint_))
    return Finish::end_of_reply;
  if (constraint_ && constraint_->must_end()) return Finish::end_of_reply;
  if (result_.generated_tokens == options_.max_tokens) return Finish::max_tokens;
  return std::ssize(history_) > capacity_ ? std::optional(Finish::context_full) : std::nullopt;
}

TokenEvent Generation::choose(const LogitRow& row) {
  const auto seconds = [&] { return std::chrono::duration<double>(Clock::now() - phase_start_).count(); };
  if (is_reading_prompt()) {
    result_.prompt_seconds = seconds();
    phase_start_ = Clock::now();
  }
  TokenEvent event{.reused_tokens = result_.reused_tokens};
  if (row.tokens.empty()) {
    choose_from_all(row.logits, event);
  } else {
    event.token = choose_from_likeliest(row);
  }
  history_.push_back(event.token);
  ++result_.generated_tokens;

  if (!vocabulary_.tokenizer.ends_generation(event.token)) {
    if (constraint_) constraint_->advance(vocabulary_.tokenizer.piece(event.token));
    event.text = stops_.push(detokenizer_.push(event.token));
  }
  std::optional<Finish> finish = finish_after(event.token);
  if (finish) {
    event.text += stops_.push(detokenizer_.finish());
    event.text += stops_.finish();
  }
  if (stops_.stopped()) finish = Finish::stop_string;
  is_finished_ = finish.has_value();
  result_.finish = finish.value_or(Finish::cancelled);
  result_.generation_seconds = seconds();
  return event;
}

void LogitRows::evaluate(Context& context, std::span<const BatchEntry> batch,
                         std::span<Generation* const> askers, const std::function<bool(size_t)>& keep_going) {
  const int64_t vocabulary = context.model().info().vocabulary_size;
  const int64_t most = context.model().candidate_count();
  int64_t needed = 1;
  has_all_ = false;
  for (Generation* asker : askers) {
    const std::optional<int64_t> own = asker->likeliest_needed(most);
    has_all_ |= !own;
    needed = std::max(needed, own.value_or(0));
  }
  width_ = has_all_ ? vocabulary : needed;
  logits_.resize(std::max(logits_.size(), askers.size() * width_));
  if (has_all_) return context.evaluate(batch, logits_, keep_going);
  tokens_.resize(askers.size() * width_);
  context.evaluate_likeliest(batch, needed, tokens_, logits_, keep_going);
}

LogitRow LogitRows::operator[](size_t asker) {
  return {std::span(logits_).subspan(asker * width_, width_),
          has_all_ ? std::span<const int32_t>() : std::span(tokens_).subspan(asker * width_, width_)};
}

int64_t prompt_step_tokens(double tokens_per_second) {
  constexpr int64_t unit = 32;
  const auto in_one_second = static_cast<int64_t>(std::min(tokens_per_second, 1e9));
  // A step takes a second, or up to two if that makes it efficient.
  const int64_t tokens = std::max(in_one_second, std::min(2 * in_one_second, efficient_step));
  return std::max(tokens / unit * unit, unit);
}

}  // namespace quern
