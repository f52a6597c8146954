#include "reference/evaluate.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/error.h"
#include "base/parallel.h"

namespace quern::reference {
namespace {

double compute(ir::Unary::Function function, double x) {
  using enum ir::Unary::Function;
  switch (function) {
    case silu: return x / (1 + std::exp(-x));
    case gelu_tanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case exp: return std::exp(x);
    case rsqrt: return 1 / std::sqrt(x);
    case relu: return std::max(x, 0.0);
    case gelu: return x / 2 * std::erfc(-x / std::numbers::sqrt2);
    case sigmoid: return 1 / (1 + std::exp(-x));
    case tanh: return std::tanh(x);
    case hard_swish: return x * std::clamp(x + 3, 0.0, 6.0) / 6;
    case hard_sigmoid: return std::clamp(x + 3, 0.0, 6.0) / 6;
    case log: return std::log(x);
    case sqrt: return std::sqrt(x);
    case abs: return std::abs(x);
    case sin: return std::sin(x);
  }
  return NAN;
}

double compute(ir::Binary::Function function, double a, double b) {
  using enum ir::Binary::Function;
  switch (function) {
    case add: return a + b;
    case subtract: return a - b;
    case multiply: return a * b;
    case divide: return a / b;
    case maximum: return std::max(a, b);
    case minimum: return std::min(a, b);
  }
  return NAN;
}

// Eight sums at once, since a whole model may run here.
double dot(const double* a, const double* b, int64_t count) {
  std::array<double, 8> sums = {};
  int64_t i = 0;
  for (; i + 8 <= count; i += 8) {
#pragma GCC unroll 8
    for (int lane = 0; lane < 8; ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  return std::inner_product(a + i, a + count, b + i, std::accumulate(sums.begin(), sums.end(), 0.0));
}

// Adds to `out` the values, weighted by the softmax of their scores.
void attend(Numbers scores, const std::vector<const double*>& values, int64_t size, double* out) {
  const double highest = scores.empty() ? 0 : std::ranges::max(scores);
  for (double& score : scores) score = std::exp(score - highest);
  const double total = std::accumulate(scores.begin(), scores.end(), 0.0);
  for (size_t key = 0; key < values.size(); ++key) {
    const double weight = scores[key] / total;
    for (int64_t i = 0; i < size; ++i) out[i] += weight * values[key][i];
  }
}

using Coordinates = std::array<int64_t, ir::highest_rank>;

struct Evaluation {
  const std::vector<const Slot*>& in;
  Slot& out;
  ir::Sizes sizes;
  int threads;

  const ir::Type& type(size_t operand) const { return in[operand]->node->type; }
  // On several threads, if there are this many multiplications in all.
  void share(int64_t items, int64_t cost, const std::function<void(int64_t)>& work) const {
    parallel_for(cost < 1 << 22 ? 1 : threads, items, [&](int64_t item, int) { work(item); });
  }

  // Calls visit(element, its coordinates) for each element of the result.
  void for_each_element(auto visit) const {
    const ir::Shape& shape = out.node->type.shape;
    Coordinates at = {};
    for (int64_t i = 0; i < count(); ++i) {
      visit(out.numbers[i], at);
      for (size_t axis = shape.size() - 1; ++at[axis] == shape[axis].constant && axis > 0; --axis)
        at[axis] = 0;
    }
  }

  // An axis of extent 1 ignores its coordinate.
  double element(size_t operand, const int64_t* at) const {
    int64_t place = 0;
    for (const ir::Dim& dim : type(operand).shape) {
      place = place * dim.constant + (dim.fixed() && dim.constant == 1 ? 0 : *at);
      ++at;
    }
    return in[operand]->numbers[place];
  }

  int64_t count() const { return std::ssize(out.numbers); }
  int64_t rows() const { return count() / out.columns(); }

  void operator()(const ir::Input& op) const {
    if (op.kind == ir::Kind::indices) {
      std::copy_n(static_cast<const int32_t*>(out.source), count(), out.numbers.begin());
    } else {
      std::copy_n(static_cast<const float*>(out.source), count(), out.numbers.begin());
    }
  }

  void operator()(const ir::Weight& op) const {
    if (op.kind == ir::Kind::floats) out.numbers = out.decoded(0, count());
  }

  void operator()(const ir::Constant& op) const { out.numbers.assign(op.values.begin(), op.values.end()); }
  void operator()(const ir::KvCache& /*op*/) const {}
  void operator()(const ir::State& /*op*/) const {}
  void operator()(const ir::Reshape& /*op*/) const { out.numbers = in[0]->numbers; }

  void operator()(const ir::Unary& op) const {
    for (int64_t i = 0; i < count(); ++i) out.numbers[i] = compute(op.function, in[0]->numbers[i]);
  }

  void operator()(const ir::Binary& op) const {
    const size_t missing = type(0).rank() - type(1).rank();
    for_each_element([&](double& y, const Coordinates& at) {
      y = compute(op.function, element(0, at.data()), element(1, &at[missing]));
    });
  }

  void operator()(const ir::Reduce& op) const {
    const bool highest = op.function == ir::Reduce::Function::max;
    const int64_t extent = type(0).shape[op.axis].at(sizes);
    for_each_element([&](double& y, Coordinates at) {
      y = highest ? -INFINITY : 0;
      for (at[op.axis] = 0; at[op.axis] < extent; ++at[op.axis]) {
        y = highest ? std::max(y, element(0, at.data())) : y + element(0, at.data());
      }
      if (op.function == ir::Reduce::Function::mean) y /= static_cast<double>(extent);
    });
  }

  void operator()(const ir::Matmul& /*op*/) const {
    constexpr int64_t block = 16;  // rows of the weight, which stay in cache while the input passes
    const int64_t length = in[0]->columns();
    if (rows() == 0) return;
    share((out.columns() + block - 1) / block, count() * length, [&](int64_t part) {
      const int64_t first = part * block;
      const int64_t width = std::min(block, out.columns() - first);
      const Numbers weights = in[1]->decoded(first * length, width * length);
      for (int64_t row = 0; row < rows(); ++row) {
        for (int64_t i = 0; i < width; ++i) {
          out.numbers[row * out.columns() + first + i] =
              dot(&weights[i * length], &in[0]->numbers[row * length], length);
        }
      }
    });
  }

  void operator()(const ir::ExpertMatmul& /*op*/) const {
    const int64_t sharers = in[2]->columns() / type(0).shape[1].constant;
    for (int64_t i = 0; i < count(); ++i) {
      const int64_t pair = i / out.columns();
      const Numbers weights = in[1]->row(in[2]->index(pair) * out.columns() + i % out.columns());
      out.numbers[i] = dot(weights.data(), in[0]->row(pair / sharers).data(), in[0]->columns());
    }
  }

  void operator()(const ir::Gather& /*op*/) const {
    for (int64_t row = 0; row < rows(); ++row) {
      std::ranges::copy(in[0]->row(in[1]->index(row)), &out.numbers[row * out.columns()]);
    }
  }

  void operator()(const ir::TopK& op) const {
    for (int64_t row = 0; row < rows(); ++row) {
      const Numbers x = in[0]->row(row);
      std::vector<int32_t> order(x.size());
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order,
                               [&](int32_t a, int32_t b) { return !std::isnan(x[b]) && !(x[a] <= x[b]); });
      std::copy_n(order.begin(), op.count, &out.numbers[row * op.count]);
    }
  }

  void operator()(const ir::Take& /*op*/) const {
    for (int64_t i = 0; i < count(); ++i) {
      out.numbers[i] = in[0]->numbers[i / out.columns() * in[0]->columns() + in[1]->index(i)];
    }
  }

  void operator()(const ir::Slice& op) const {
    for_each_element([&](double& y, Coordinates at) {
      at[op.axis] = op.first + at[op.axis] * op.step;
      y = element(0, at.data());
    });
  }

  void operator()(const ir::Transpose& op) const {
    for_each_element([&](double& y, const Coordinates& at) {
      Coordinates from = {};
      for (size_t axis = 0; axis < op.order.size(); ++axis) from[op.order[axis]] = at[axis];
      y = element(0, from.data());
    });
  }

  void operator()(const ir::Concat& op) const {
    for_each_element([&](double& y, Coordinates at) {
      size_t part = 0;
      while (at[op.axis] >= type(part).shape[op.axis].constant)
        at[op.axis] -= type(part++).shape[op.axis].constant;
      y = element(part, at.data());
    });
  }

  void operator()(const ir::Windows& op) const {
    const ir::WindowGrid grid(op.window, type(0), out.node->type, sizes);
    for (int64_t cell = 0; cell < grid.places() * grid.taps(); ++cell) {
      const int64_t source = grid.source(cell / grid.taps(), cell % grid.taps());
      for (int64_t i = 0; i < grid.channels; ++i) {
        out.numbers[cell * grid.channels + i] =
            source < 0 ? op.fill : in[0]->numbers[source * grid.channels + i];
      }
    }
  }

  void operator()(const ir::OverlapAdd& op) const {
    const ir::WindowGrid grid(op.window, out.node->type, type(0), sizes);
    for (int64_t cell = 0; cell < grid.places() * grid.taps(); ++cell) {
      const int64_t target = grid.source(cell / grid.taps(), cell % grid.taps());
      for (int64_t i = 0; target >= 0 && i < grid.channels; ++i) {
        out.numbers[target * grid.channels + i] += in[0]->numbers[cell * grid.channels + i];
      }
    }
  }

  void operator()(const ir::Rotations& op) const {
    for (int64_t i = 0; i < count(); ++i) {
      const double angle = in[0]->numbers[i / out.columns()] * op.frequencies[i % out.columns() / 2];
      out.numbers[i] = i % 2 == 0 ? std::cos(angle) : std::sin(angle);
    }
  }

  void operator()(const ir::Rope& /*op*/) const {
    out.numbers = in[0]->numbers;
    const int64_t heads = out.node->type.shape[1].constant;
    for (int64_t row = 0; row < rows(); ++row) {
      const Numbers turns = in[1]->row(row / heads);
      const Numbers x = in[0]->row(row);
      for (size_t i = 0; i < turns.size(); i += 2) {
        out.numbers[row * out.columns() + i] = x[i] * turns[i] - x[i + 1] * turns[i + 1];
        out.numbers[row * out.columns() + i + 1] = x[i] * turns[i + 1] + x[i + 1] * turns[i];
      }
    }
  }

  void operator()(const ir::KvWrite& /*op*/) const {
    out.cache = in[0]->cache;
    const int64_t width = out.node->type.inner();
    for (int64_t token = 0; token < std::ssize(in[3]->numbers); ++token) {
      const double* keys = &in[1]->numbers[token * width];
      const double* values = &in[2]->numbers[token * width];
      (*out.cache)[in[3]->index(token)] = {{keys, keys + width}, {values, values + width}};
    }
  }

  void operator()(const ir::Attention& op) const {
    const int64_t heads = in[0]->node->type.shape[1].constant;
    const int64_t group = heads / in[1]->node->type.shape[1].constant;
    const int64_t size = in[0]->columns();
    share(rows(), count() * std::ssize(*in[1]->cache), [&](int64_t token) {
      const std::vector<const CacheCell*> cells = cells_seen(op, token);
      for (int64_t head = 0; head < heads; ++head) {
        const int64_t query = (token * heads + head) * size;
        Numbers scores;
        std::vector<const double*> values;
        for (const CacheCell* cell : cells) {
          const double score = op.scale * dot(&in[0]->numbers[query], &cell->keys[head / group * size], size);
          scores.push_back(op.cap == 0 ? score : op.cap * std::tanh(score / op.cap));
          values.push_back(&cell->values[head / group * size]);
        }
        if (in.size() == 6) scores.push_back(in[5]->numbers[head]);
        attend(std::move(scores), values, size, &out.numbers[query]);
      }
    });
  }

  void operator()(const ir::FullAttention& op) const {
    const int64_t length = type(0).shape.end()[-3].at(sizes);
    const int64_t keys = type(1).shape.end()[-3].at(sizes);
    const int64_t heads = type(0).shape.end()[-2].constant;
    const int64_t kv_heads = type(1).shape.end()[-2].constant;
    const int64_t size = in[0]->columns();
    share(rows() * heads, count() * keys, [&](int64_t row) {
      const int64_t head = row % heads;
      const int64_t i = row / heads % length;
      Numbers scores;
      std::vector<const double*> values;
      for (int64_t j = 0; j < (op.causal != 0 ? i + 1 : keys); ++j) {
        const int64_t key = ((row / heads / length * keys + j) * kv_heads + head / (heads / kv_heads)) * size;
        double score = dot(&in[0]->numbers[row * size], &in[1]->numbers[key], size);
        if (in.size() == 5) {
          score += dot(&in[3]->numbers[row * size],
                       &in[4]->numbers[((length - 1 - i + j) * heads + head) * size], size);
        }
        scores.push_back(op.scale * score);
        values.push_back(&in[2]->numbers[key]);
      }
      attend(std::move(scores), values, size, &out.numbers[row * size]);
    });
  }

  // Calls advance(token, its state) for each in order.
  void recur(auto advance) const {
    Cache& slots = *in[0]->cache;
    for (int64_t token = 0; token < std::ssize(in.back()->numbers); ++token) {
      const int64_t source = in.end()[-2]->index(token);
      if (source >= 0 && !slots.contains(source))
        fail(Code::invalid_argument, "a recurrence reads slot {}, which was never written", source);
      Numbers state = source < 0 ? Numbers(type(0).inner()) : slots[source].values;
      advance(token, state);
      slots[in.back()->index(token)].values = std::move(state);
    }
  }

  void operator()(const ir::CausalConv& op) const {
    const int64_t channels = out.columns();
    recur([&](int64_t token, Numbers& rows) {
      std::ranges::copy(in[1]->row(token), std::back_inserter(rows));
      const std::span y(&out.numbers[token * channels], channels);
      for (int64_t i = 0; i < std::ssize(rows); ++i) y[i % channels] += rows[i] * in[2]->numbers[i];
      for (double& sum : y) sum = op.silu != 0 ? compute(ir::Unary::Function::silu, sum) : sum;
      rows.erase(rows.begin(), rows.begin() + channels);
    });
  }

  void operator()(const ir::GatedDelta& op) const {
    const ir::GatedDelta::Heads heads(type(0), type(1));
    const int64_t size = heads.key_size;
    recur([&](int64_t token, Numbers& state) {
      const Numbers x = in[1]->row(token);
      for (int64_t head = 0; head < heads.count; ++head) {
        const auto unit = [&](int64_t first) {
          const double* start = &x[first + head % heads.keys * size];
          Numbers scaled(start, start + size);
          const double length = std::sqrt(dot(start, start, size) + op.epsilon);
          for (double& number : scaled) number /= length;
          return scaled;
        };
        const Numbers query = unit(0);
        const Numbers key = unit(heads.first_key());
        const int64_t own = token * heads.count + head;
        const double rate = in[2]->numbers[own];
        const double softplus = std::max(rate, 0.0) + std::log1p(std::exp(-std::abs(rate)));
        const double decay = std::exp(in[4]->numbers[head] * softplus);
        for (int64_t column = 0; column < heads.value_size; ++column) {
          const std::span memory(&state[(head * heads.value_size + column) * size], size);
          for (double& number : memory) number *= decay;
          const double value = x[heads.first_value() + head * heads.value_size + column];
          const double change = in[3]->numbers[own] * (value - dot(key.data(), memory.data(), size));
          for (int64_t i = 0; i < size; ++i) memory[i] += key[i] * change;
          out.numbers[own * heads.value_size + column] =
              dot(query.data(), memory.data(), size) / std::sqrt(static_cast<double>(size));
        }
      }
    });
  }

  std::vector<const CacheCell*> cells_seen(const ir::Attention& op, int64_t token) const {
    std::vector<const CacheCell*> cells;
    for (int64_t seen = op.first_seen(in[2]->index(token)); seen <= in[2]->index(token); ++seen) {
      const int64_t page = in[4]->index(in[3]->index(token) + seen / ir::page_tokens);
      const auto cell = in[1]->cache->find(page * ir::page_tokens + seen % ir::page_tokens);
      if (cell == in[1]->cache->end()) {
        fail(Code::invalid_argument, "attention reads position {}, which was never written", seen);
      }
      cells.push_back(&cell->second);
    }
    return cells;
  }

  template <ir::Composite T>
  void operator()(const T& /*op*/) const {
    fail(Code::internal, "{} was not expanded", T::name);
  }
};

}  // namespace

void evaluate(const std::vector<const Slot*>& in, Slot& out, ir::Sizes sizes, int threads) {
  std::visit(Evaluation{in, out, sizes, threads}, out.node->op);
}

}  // namespace quern::reference
