// Prints how many GB/s a number of threads can read from memory: the ceiling on generation speed.
// It tries several access patterns and reports the best one's median, so that the ceiling is not understated.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "base/error.h"
#include "base/numbers.h"
#include "base/page_buffer.h"
#include "base/parallel.h"

namespace {

constexpr int64_t total_bytes = int64_t{1} << 30;
constexpr int64_t line_bytes = 64;

// One word of each cache line brings in the whole line, so instructions are never the limit.
template <int Streams>
uint64_t read_lines(const uint8_t* data, int64_t bytes, int64_t ahead) {
  const int64_t length = bytes / Streams - 8192 - line_bytes;  // streams apart by an odd number of lines
  uint64_t sum = 0;
  for (int64_t offset = 0; offset < length; offset += line_bytes) {
#pragma GCC unroll 8
    for (int stream = 0; stream < Streams; ++stream) {
      const uint8_t* line = data + stream * length + offset;
      if (ahead > 0) __builtin_prefetch(line + ahead);
      sum += quern::load_unaligned<uint64_t>(line);
    }
  }
  return sum;
}

double best_rate(int threads) {
  const quern::PageBuffer memory(total_bytes, "the test");
  std::memset(memory.data(), 1, total_bytes);
  const int64_t share = total_bytes / threads / 4096 * 4096;
  double best = 0;
  for (const auto read : {read_lines<1>, read_lines<2>, read_lines<4>, read_lines<8>}) {
    for (const int64_t ahead : {0, 1024, 4096}) {
      std::vector<double> rates;
      for (int round = 0; round < 5; ++round) {
        const auto start = std::chrono::steady_clock::now();
        quern::parallel_for(threads, threads, [&](int64_t part, int /*worker*/) {
          [[maybe_unused]] const volatile uint64_t sum = read(memory.data() + part * share, share, ahead);
        });
        const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
        rates.push_back(static_cast<double>(share * threads) / 1e9 / time.count());
      }
      std::ranges::sort(rates);
      best = std::max(best, rates[rates.size() / 2]);
    }
  }
  return best;
}

}  // namespace

int main(int count, char** arguments) {
  const int threads = count == 2 ? static_cast<int>(std::strtol(arguments[1], nullptr, 10)) : 0;
  if (threads < 1 || threads > 1024) {
    std::fputs("usage: read_bandwidth THREADS\n", stderr);
    return 2;
  }
  try {
    std::printf("%.2f\n", best_rate(threads));
    return 0;
  } catch (...) {
    std::fprintf(stderr, "error: %s\n", quern::current_error().what());
    return 1;
  }
}
