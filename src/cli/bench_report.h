// Benchmark results in llama-bench's layouts and with its field names.
#pragma once

#include <quern/quern.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "cli/console.h"

namespace quern::cli {

struct BenchTest {
  int32_t prompt = 0;  // one of these two is zero
  int32_t generation = 0;
  int32_t depth = 0;
  int32_t parallel = 1;
  int32_t threads = 0;
  int64_t batch = 0;
  std::vector<double> speeds;  // tokens a second, of each repetition

  std::string name() const;  // "tg128 @ d512"
};

enum class BenchFormat : uint8_t { markdown, json, csv };

BenchFormat bench_format(std::string_view name);

// Prints tables row by row, and JSON only when whole.
class BenchReport {
 public:
  BenchReport(BenchFormat format, std::string model_name, const quern_model_info& model, Console& console);

  void add(const BenchTest& test);
  void finish();

 private:
  void add_to_table(const BenchTest& test);

  BenchFormat format_;
  std::string model_name_;
  quern_model_info model_;
  Console& console_;
  bool has_rows_ = false;
  std::string objects_;
};

}  // namespace quern::cli
