#include <algorithm>

#include "cli/bench_report.h"
#include "cli/commands.h"
#include "cli/library.h"
#include "client/bench.h"

namespace quern::cli {
namespace {

BenchTest measure(Bench& bench, int32_t prompt, int32_t generation, const BenchArguments& arguments,
                  Console& console) {
  BenchTest test{.prompt = prompt,
                 .generation = generation,
                 .depth = bench.depth,
                 .parallel = prompt > 0 ? 1 : bench.settings.sequences,
                 .threads = bench.settings.threads,
                 .batch = bench.settings.batch_tokens};
  if (!arguments.no_warmup) bench.warm_up(prompt, generation);
  for (int32_t repetition = 0; repetition < arguments.repetitions; ++repetition) {
    console.progress(test.name(), repetition, arguments.repetitions);
    test.speeds.push_back(bench.tokens_per_second(prompt, generation));
  }
  return test;
}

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
      const Context context = create_context(model, options_for(depth, threads));
      Bench bench(model, context, depth, console.reporter(), &silent_reporter);
      for (const int32_t length : plan.prompts) {
        if (length > 0) report.add(measure(bench, length, 0, plan, console));
      }
      for (const int32_t length : plan.generations) {
        if (length > 0) report.add(measure(bench, 0, length, plan, console));
      }
    }
  }
  report.finish();
}

}  // namespace quern::cli
