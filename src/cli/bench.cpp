// llama-bench's method: random prompts, an untimed run first, and no tokenizing. Unlike there, each generated
// token is the likeliest after the one before, so a step waits for the last as it does in `run`.
#include <algorithm>
#include <chrono>
#include <numeric>
#include <random>

#include "cli/bench_report.h"
#include "cli/commands.h"
#include "cli/library.h"

namespace quern::cli {
namespace {

// A context whose sequences all hold `depth` tokens between measurements.
class Bench {
 public:
  Bench(const Model& model, const quern_context_options& options, int32_t depth, Console& console)
      : context_(create_context(model, options)),
        settings_(options_of(context_)),
        vocabulary_size_(static_cast<size_t>(info_of(model).vocabulary_size)),
        depth_(depth),
        console_(console),
        logits_(settings_.sequences),
        likeliest_(settings_.sequences) {
    for (int32_t sequence = 0; depth > 0 && sequence < settings_.sequences; ++sequence) {
      read_prompt(sequence, depth, console.reporter());
    }
  }

  BenchTest measure(int32_t prompt, int32_t generation, const BenchArguments& arguments) {
    BenchTest test{.prompt = prompt,
                   .generation = generation,
                   .depth = depth_,
                   .parallel = prompt > 0 ? 1 : settings_.sequences,
                   .threads = settings_.threads,
                   .batch = settings_.batch_tokens};
    if (!arguments.no_warmup) seconds_for(prompt, std::min(generation, 1));
    const double tokens = prompt + static_cast<double>(generation) * test.parallel;
    for (int32_t repetition = 0; repetition < arguments.repetitions; ++repetition) {
      console_.progress(test.name(), repetition, arguments.repetitions);
      test.speeds.push_back(tokens / seconds_for(prompt, generation));
    }
    return test;
  }

 private:
  double seconds_for(int32_t prompt, int32_t generation) {
    const auto start = std::chrono::steady_clock::now();
    if (prompt > 0) read_prompt(0, prompt, &silent_reporter);
    if (generation > 0) generate(generation);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    for (int32_t sequence = 0; sequence < settings_.sequences; ++sequence) {
      call(quern_context_truncate, context_.get(), sequence, depth_);
    }
    return elapsed.count();
  }

  void read_prompt(int32_t sequence, int32_t length, const quern_reporter* reporter) {
    draw_tokens(length);
    submit(std::vector<int32_t>(length, sequence), nullptr, reporter);
  }

  // Each step gives every sequence the likeliest token after its last.
  void generate(int32_t steps) {
    std::vector<int32_t> sequences(settings_.sequences);
    std::iota(sequences.begin(), sequences.end(), 0);
    const std::vector<uint8_t> wanted(sequences.size(), 1);
    draw_tokens(settings_.sequences);
    for (int32_t step = 0; step < steps; ++step) {
      submit(sequences, wanted.data(), &silent_reporter);
      tokens_ = likeliest_;
    }
  }

  void draw_tokens(int32_t count) {
    tokens_.resize(count);
    for (int32_t& token : tokens_) token = static_cast<int32_t>(random_() % vocabulary_size_);
  }

  void submit(const std::vector<int32_t>& sequences, const uint8_t* wanted, const quern_reporter* reporter) {
    const quern_batch batch{.size = sizeof batch,
                            .reporter = reporter,
                            .count = tokens_.size(),
                            .tokens = tokens_.data(),
                            .sequences = sequences.data(),
                            .wants_logits = wanted,
                            .logits = logits_.data(),
                            .logits_capacity = logits_.size(),
                            .top_k = 1,
                            .top_tokens = likeliest_.data()};
    call(quern_evaluate, context_.get(), &batch);
  }

  Context context_;
  quern_context_options settings_;
  size_t vocabulary_size_;
  int32_t depth_;
  Console& console_;
  std::vector<float> logits_;
  Tokens likeliest_;
  Tokens tokens_;
  std::minstd_rand random_{1};  // NOLINT(bugprone-random-generator-seed): every run times the same tokens
};

}  // namespace

void bench_command(const Arguments& arguments, Console& console) {
  const BenchArguments& plan = arguments.bench;
  const BenchFormat format = bench_format(plan.format);
  const int64_t longest = std::max(std::ranges::max(plan.prompts), std::ranges::max(plan.generations));
  if (longest == 0) throw UsageError("-p and -n are both 0, which leaves nothing to measure");
  if (const int64_t needed = longest + std::ranges::max(plan.depths);
      arguments.context_tokens > 0 && arguments.context_tokens < needed) {
    throw UsageError(fmt::format("the tests need {} tokens but -c is {}", needed, arguments.context_tokens));
  }

  const auto options_for = [&](int32_t depth, int32_t threads) {
    quern_context_options options = context_options(arguments, console);
    if (options.context_tokens == 0) options.context_tokens = depth + longest;
    options.sequences = plan.parallel;
    options.threads = threads;
    return options;
  };
  Arguments loading = arguments;
  loading.threads = std::ranges::max(plan.threads);
  const Model model = load_model(check_model(arguments, console), loading,
                                 options_for(std::ranges::max(plan.depths), loading.threads), console);
  BenchReport report(format, arguments.model, info_of(model), console);
  for (const int32_t threads : plan.threads) {
    for (const int32_t depth : plan.depths) {
      Bench bench(model, options_for(depth, threads), depth, console);
      for (const int32_t length : plan.prompts) {
        if (length > 0) report.add(bench.measure(length, 0, plan));
      }
      for (const int32_t length : plan.generations) {
        if (length > 0) report.add(bench.measure(0, length, plan));
      }
    }
  }
  report.finish();
}

}  // namespace quern::cli
