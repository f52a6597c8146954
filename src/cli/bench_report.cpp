#include "cli/bench_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/byte_size.h"
#include "base/json_string.h"
#include "cli/library.h"

namespace quern::cli {
namespace {

double mean(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double sample_deviation(const std::vector<double>& values) {
  if (values.size() < 2) return 0;
  const double centre = mean(values);
  double squares = 0;
  for (const double value : values) squares += (value - centre) * (value - centre);
  return std::sqrt(squares / static_cast<double>(values.size() - 1));
}

std::string csv_string(const std::string& text) {
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

}  // namespace

std::string BenchTest::name() const {
  std::string text = prompt > 0 ? fmt::format("pp{}", prompt) : fmt::format("tg{}", generation);
  if (parallel > 1) text += fmt::format(" x{}", parallel);
  if (depth > 0) text += fmt::format(" @ d{}", depth);
  return text;
}

BenchFormat bench_format(std::string_view name) {
  if (name == "md") return BenchFormat::markdown;
  if (name == "json") return BenchFormat::json;
  if (name == "csv") return BenchFormat::csv;
  throw UsageError(fmt::format("-o takes md, json or csv, not \"{}\"", name));
}

BenchReport::BenchReport(BenchFormat format, std::string model_name, const quern_model_info& model,
                         Console& console)
    : format_(format), model_name_(std::move(model_name)), model_(model), console_(console) {}

void BenchReport::add_to_table(const BenchTest& test) {
  const std::string name = short_name(model_name_);
  const size_t width = std::max<size_t>(name.size(), 30);
  constexpr std::string_view row = "| {:<{}} | {:>10} | {:>10} | {:<12} | {:>7} | {:>15} | {:>20} |\n";
  if (!has_rows_) {
    console_.print(row, "model", width, "size", "params", "backend", "threads", "test", "t/s");
    console_.print("| {0:-<{1}} | {0:-<9}: | {0:-<9}: | {0:-<12} | {0:-<6}: | {0:-<14}: | {0:-<19}: |\n", "",
                   width);
  }
  console_.print(row, name, width, byte_size(static_cast<double>(model_.weight_bytes)),
                 parameter_count(static_cast<double>(model_.parameters)),
                 fmt::format("{} {}", model_.device, model_.device_variant), test.threads, test.name(),
                 fmt::format("{:.2f} ± {:.2f}", mean(test.speeds), sample_deviation(test.speeds)));
}

void BenchReport::add(const BenchTest& test) {
  const auto text = [&](const std::string& value) {
    return format_ == BenchFormat::json ? json_string(value) : csv_string(value);
  };
  const auto number = [](auto value) { return fmt::format("{}", value); };
  const std::pair<const char*, std::string> fields[] = {
      {"version", text(quern_version())},
      {"backends", text(model_.device)},
      {"device_info", text(model_.device_description)},
      {"variant", text(model_.device_variant)},
      {"model_filename", text(model_name_)},
      {"model_type", text(model_.architecture)},
      {"model_size", number(model_.weight_bytes)},
      {"model_n_params", number(model_.parameters)},
      {"n_batch", number(test.batch)},
      {"n_threads", number(test.threads)},
      {"n_parallel", number(test.parallel)},
      {"n_prompt", number(test.prompt)},
      {"n_gen", number(test.generation)},
      {"n_depth", number(test.depth)},
      {"avg_ts", number(mean(test.speeds))},
      {"stddev_ts", number(sample_deviation(test.speeds))},
  };
  if (format_ == BenchFormat::markdown) {
    add_to_table(test);
  } else if (format_ == BenchFormat::json) {
    objects_ += has_rows_ ? ",\n  {\n" : "  {\n";
    for (const auto& [name, value] : fields) objects_ += fmt::format("    \"{}\": {},\n", name, value);
    objects_ += fmt::format("    \"samples_ts\": [{}]\n  }}", fmt::join(test.speeds, ", "));
  } else {
    std::vector<std::string> names;
    std::vector<std::string> values;
    for (const auto& [name, value] : fields) {
      names.emplace_back(name);
      values.push_back(value);
    }
    if (!has_rows_) console_.print("{}\n", fmt::join(names, ","));
    console_.print("{}\n", fmt::join(values, ","));
  }
  has_rows_ = true;
}

void BenchReport::finish() {
  if (format_ == BenchFormat::json) console_.print("[\n{}\n]\n", objects_);
}

}  // namespace quern::cli
