#include "backends/shaders/trials.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <random>
#include <utility>

#include "backends/shaders/emit.h"
#include "backends/shaders/program.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/resources.h"
#include "ir/builder.h"
#include "ir/rewrite.h"
#include "quant/codec.h"
#include "quant/samples.h"
#include "reference/interpreter.h"

namespace quern::shaders {
namespace {

using ir::Value;

// A graph of fixed sizes, with random inputs and weights.
class Sample {
 public:
  // Between them, the cases of one op reach each of its shaders.
  Sample(std::string_view row, std::string_view op, const Format* format) {
    const Value x = input({3, 700});
    const Value image = input({9, 10, 8});
    const ir::Window window = {{3, 1, 1, 1}, {3, 2, 1, 1}};
    if (op == ir::Matmul::name) {
      add_products(*format, row.starts_with("matmul.rows"));
    } else if (op == ir::ExpertMatmul::name) {
      const int64_t tokens = row.ends_with("tiles") ? 20 : 2;
      outputs_ = {apply(ir::ExpertMatmul(), input({tokens, 1, 512}), weight(*format, {3, 20, 512}),
                        top_k(input({tokens, 3}), 2))};
    } else if (op == ir::MixExperts::name) {
      outputs_ = {apply(ir::MixExperts(), image, input({9, 12}), top_k(input({9, 12}), 10))};
    } else if (op == ir::CausalConv::name) {
      outputs_ = {apply(ir::CausalConv{1}, builder_.add(ir::State{{3, 3, 700}}), x, input({4, 700}),
                        indices(3, 1, -1), indices(3, 1))};
    } else if (op == ir::GatedDelta::name) {
      outputs_ = {apply(ir::GatedDelta{1e-6F}, builder_.add(ir::State{{3, 2, 128, 222}}), x, input({3, 2}),
                        input({3, 2}), input({2}), indices(3, 1, -1), indices(3, 1))};
    } else if (op == ir::Gather::name) {
      outputs_ = {
          gather(format != nullptr ? weight(*format, {20, 256}) : input({20, 9}), top_k(input({20}), 5))};
    } else if (op.ends_with(ir::Attention::name) || op == ir::KvWrite::name) {
      add_attention();
    } else if (op == ir::RmsNorm::name) {
      outputs_ = {apply(ir::RmsNorm{1e-5F}, x, input({700}))};
    } else if (op == ir::LayerNorm::name) {
      outputs_ = {apply(ir::LayerNorm{1e-5F}, x, input({700}), input({700}))};
    } else if (op == ir::Softmax::name) {
      outputs_ = {softmax(x)};
    } else if (op == ir::Reduce::name) {
      outputs_ = {max(x), sum(x), mean(x, 0)};
    } else if (op == ir::TopK::name || op == ir::Take::name) {
      outputs_ = {take(x, top_k(x, 9))};
    } else if (op == ir::Rotations::name || op == ir::Rope::name) {
      outputs_ = {rope(image, apply(ir::Rotations{{1, 0.1F, 0.01F}}, top_k(input({50}), 9)))};
    } else if (op == ir::DepthwiseConv::name) {
      outputs_ = {apply(ir::DepthwiseConv{window}, image, input({9, 8}))};
    } else if (op == ir::Windows::name || op == ir::OverlapAdd::name) {
      outputs_ = {apply(ir::OverlapAdd{window}, apply(ir::Windows{window}, image))};
    } else {
      outputs_ = {gelu(transpose(image, {2, 0, 1})) * input({10})};
    }
  }

  ir::Graph graph() const { return builder_.finish(outputs_); }

  using Outputs = std::vector<std::vector<float>>;

  Outputs run(const std::function<void(std::span<const void* const>, std::span<void* const>)>& how) const {
    std::vector<const void*> inputs(inputs_.size());
    std::ranges::transform(inputs_, inputs.begin(), [](const auto& input) { return input.data(); });
    Outputs outputs;
    std::vector<void*> targets(outputs_.size());
    for (size_t index = 0; index < targets.size(); ++index)
      targets[index] = outputs.emplace_back(outputs_[index].type().elements({})).data();
    how(inputs, targets);
    return outputs;
  }

  Outputs expected() const {
    ir::Graph plain = graph();
    for (ir::Id before = 0; before != plain.size();) {
      before = plain.size();
      plain = expand_composites(plain, [&](ir::Id id) { return is_composite(plain[id].op); }).graph;
    }
    std::vector<const uint8_t*> weights(weights_.size());
    std::ranges::transform(weights_, weights.begin(), [](const auto& bytes) { return bytes.data(); });
    reference::Interpreter interpreter(plain, weights, 1);
    return run([&](auto inputs, auto outputs) { interpreter.run({}, inputs, outputs); });
  }

  Outputs actual(const ir::Graph& whole, kit::Program& program) const {
    program.reserve_weights();
    for (size_t index = 0; index < weights_.size(); ++index)
      program.load_weight(index, 0, whole[whole.weights()[index]].type.rows({}), weights_[index].data());
    const auto instance = program.instantiate({});
    return run([&](auto inputs, auto outputs) {
      instance->submit({{}, inputs, outputs});
      instance->poll(true);
    });
  }

 private:
  // For a few tokens, also a gate after a norm, with more input than a workgroup holds.
  void add_products(const Format& format, bool of_few) {
    const int64_t tokens = of_few ? 2 : 130;
    const Value sums = matmul(input({tokens, 512}), weight(format, {136, 512}));
    const Value heads = reshape(silu(sums + input({136})), {tokens, 17, 8});
    outputs_ = {rope(heads, apply(ir::Rotations{{1, 0.1F}}, indices(tokens, 1)))};
    if (!of_few) return;
    constexpr int64_t columns = 16640;
    // These round to 8 bits exactly. Of so few results, rounding could move one by more than is allowed.
    const Value codes = input({1, columns});
    for (size_t column = 0; float& value : inputs_.back())
      value = column++ % 32 == 0 ? 127 : std::round(127 * value);
    const Value signs = input({columns});
    for (float& value : inputs_.back()) value = std::copysign(1.0F, value);
    const Value x = apply(ir::RmsNorm{1e-5F}, codes, signs);
    const Value gate = silu(matmul(x, weight(format, {16, columns})));
    outputs_.push_back(gate * matmul(x, weight(format, {16, columns})));
  }

  // Each size of head has its own shaders. The first has no page table, and the second has one.
  void add_attention() {
    for (const int64_t tokens : {1, 20}) {
      outputs_.push_back(
          apply(ir::FullAttention{0.5F}, input({tokens, 4, 64}), input({300, 2, 64}), input({300, 2, 64})));
      const Value cache = apply(ir::KvWrite(), builder_.add(ir::KvCache{{2, 1, 128}}), input({90, 1, 128}),
                                input({90, 1, 128}), indices(90, 1));
      outputs_.push_back(apply(ir::Attention{0.25F}, input({tokens, 2, 128}), cache, indices(tokens, 1, 70),
                               indices(tokens, 0), indices(2, 1)));
    }
  }

  Value indices(int64_t count, int32_t step, int32_t first = 0) {
    for (float& word : inputs_.emplace_back(count))
      word = std::bit_cast<float>(std::exchange(first, first + step));
    return builder_.add(ir::Input{fmt::format("input {}", inputs_.size()), ir::Kind::indices, {count}});
  }

  std::vector<float> random_values(const ir::Shape& shape) {
    std::vector<float> values(ir::Type{.shape = shape}.elements({}));
    for (float& value : values) value = static_cast<float>(random_() % 20001) / 10000 - 1;
    return values;
  }

  Value input(const ir::Shape& shape) {
    inputs_.push_back(random_values(shape));
    return builder_.add(ir::Input{fmt::format("input {}", inputs_.size()), ir::Kind::floats, shape});
  }

  Value weight(const Format& format, const ir::Shape& shape) {
    const std::vector<float> values = random_values(shape);
    std::vector<uint8_t>& bytes = weights_.emplace_back(format.bytes_for(std::ssize(values)));
    if (format.is_plain()) encode(format, values, bytes);
    for (size_t at = 0; !format.is_plain() && at < bytes.size(); at += format.block_bytes) {
      std::generate_n(&bytes[at], format.block_bytes, [&] { return random_() >> 8; });
      set_block_sizes(format, &bytes[at], values[at], values[at + 1]);
    }
    return builder_.add(
        ir::Weight{fmt::format("weight {}", weights_.size()), &format, ir::Kind::weight, shape});
  }

  std::minstd_rand random_;  // NOLINT(cert-msc*, bugprone-random-generator-seed): every trial is the same
  ir::Builder builder_;
  std::vector<std::vector<float>> inputs_;
  std::vector<std::vector<uint8_t>> weights_;
  std::vector<Value> outputs_;
};

// Empty if they agree to within this share of the largest.
std::string difference(std::span<const float> actual, std::span<const float> expected, float tolerance) {
  float largest = 0;
  for (const float value : expected) largest = std::max(largest, std::abs(value));
  for (size_t i = 0; i < expected.size(); ++i) {
    if (!(std::abs(actual[i] - expected[i]) <= tolerance * largest))
      return fmt::format("it gave {:.5g} for {:.5g}", actual[i], expected[i]);
  }
  return "";
}

}  // namespace

// With the simple tier and this row alone; once in the shapes for a device that is easily filled, and once in
// those for a large one.
std::string Trials::try_out(kit::KernelId row, const Format* format) const {
  const quern_plugin_kernel& kernel = table_.rows()[row];
  std::vector<uint8_t> off;
  for (const quern_plugin_kernel& other : table_.rows())
    off.push_back(&other == &kernel || need_of(other.name) == Need::nothing ? 0 : 1);
  const Sample sample(kernel.name, kernel.op, format);
  const ir::Graph graph = sample.graph();
  const Sample::Outputs expected = sample.expected();
  constexpr std::array tolerances = {2e-3F, 2e-3F, 4e-3F, 2e-2F};  // by what it rounds
  for (const int64_t groups : {int64_t{1}, int64_t{1} << 20}) {
    Abilities device = device_;
    device.parallel_groups = groups;
    try {
      const Sample::Outputs actual = sample.actual(
          graph, *make_program(driver_, graph, lower(graph, {table_, off.data()}, device), device));
      for (size_t output = 0; output < expected.size(); ++output) {
        if (std::string problem = difference(actual[output], expected[output], tolerances.at(kernel.rounds));
            !problem.empty())
          return problem;
      }
    } catch (const Error& error) {
      if (error.code() != Code::unsupported) throw;  // a full or lost device is not the kernel's fault
      return error.what();
    }
  }
  return "";
}

// Building pipelines takes most of the time, so trials run side by side.
std::vector<Trials::Trial> Trials::trials_for(const Lowered& lowered) {
  std::vector<Trial> trials;
  for (const Step& step : lowered.steps) {
    for (const kit::KernelId row : step.info.kernels) {
      if (table_.rows()[row].role != QUERN_ROLE_KERNEL) continue;
      std::string name = table_.rows()[row].name;
      if (step.format != nullptr) name += fmt::format(" for {}", step.format->name);
      if (std::ranges::count(trials, name, &Trial::name) == 0) trials.push_back({name, row, step.format});
    }
  }
  const std::lock_guard lock(mutex_);
  std::vector<Trial*> untried;
  for (Trial& trial : trials) {
    const auto known = verdicts_.find(trial.name);
    known != verdicts_.end() ? void(trial.problem = known->second) : untried.push_back(&trial);
  }
  parallel_for(std::min(default_thread_count(), device_.builders), std::ssize(untried),
               [&](int64_t index, int) {
                 untried[index]->problem = try_out(untried[index]->row, untried[index]->format);
               });
  for (const Trial* trial : untried) verdicts_[trial->name] = trial->problem;
  return trials;
}

Lowered Trials::lower_proven(const ir::Graph& graph, const kit::Switches& switches, const Reporter& reporter,
                             std::string_view advice) {
  std::vector<uint8_t> off;
  for (const quern_plugin_kernel& row : table_.rows()) off.push_back(switches.usable(row.name) ? 0 : 1);
  for (;;) {
    const std::vector<uint8_t> before = off;
    Lowered lowered = lower(graph, {table_, before.data()}, device_);
    for (const Trial& trial : trials_for(lowered)) {
      if (trial.problem.empty() || off[trial.row] != 0) continue;
      const std::string failure =
          fmt::format("the kernel {} failed its self-test ({})", trial.name, trial.problem);
      if (const char* row = table_.rows()[trial.row].name; need_of(row) == Need::nothing)
        fail(Code::device, "{}, and there is no simpler one: use another device, or --disable {}; {}",
             failure, row, advice);
      reporter.warn(fmt::format("{}, so a simpler one takes its place; {}", failure, advice));
      off[trial.row] = 1;
    }
    if (off == before) return lowered;
  }
}

Verdicts Trials::verdicts() const {
  const std::lock_guard lock(mutex_);
  return verdicts_;
}

}  // namespace quern::shaders
