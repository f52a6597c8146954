// Ops that read a weight in its format.
#include "base/numbers.h"
#include "check/suite.h"

namespace quern {
namespace {

using ir::Value;
using Values = Recipe::Values;

Value product(CaseBuilder& c, const Format& format, int64_t tokens, int64_t rows, int64_t columns,
              float size = 1) {
  const Value x = c.input({tokens, columns}, size);
  c.operations += 2.0 * static_cast<double>(tokens * rows * columns);
  return matmul(x, c.weight(format, {rows, columns}));
}

void add_sizes(Suite& suite, const Format* format) {
  const auto add = [&](int64_t tokens, int64_t rows, int64_t least_columns) {
    const int64_t columns = round_up(least_columns, format->block_values);
    suite.add(
        fmt::format("{} x {}, {} tokens", rows, columns, tokens),
        [=](CaseBuilder& c) { return Values{product(c, *format, tokens, rows, columns)}; }, format);
  };
  for (const int64_t rows : {62, 64}) {
    for (const int64_t tokens : {1, 4, 33}) add(tokens, rows, 256);
  }
  // Eight of them, since a lone result that happens to be near 0 gives its error nothing to be measured by.
  suite.add(
      "weights of one row and one block, 2 tokens",
      [=](CaseBuilder& c) {
        Values results;
        while (results.size() < 8) results.push_back(product(c, *format, 2, 1, format->block_values));
        return Values{c.builder.add(ir::Concat{1}, results)};
      },
      format);
  add(0, 8, 32);
  add(1, 35, 1100);
  add(15, 35, 545);
  add(25, 9, 33);
  const auto add_large = [&](int64_t tokens, int64_t rows, int64_t least_columns) {
    const int64_t columns = round_up(least_columns, format->block_values);
    suite.add_large(
        fmt::format("{} x {}, {} tokens", rows, columns, tokens),
        [=](CaseBuilder& c) { return Values{product(c, *format, tokens, rows, columns)}; }, format);
  };
  add_large(40, 70, 1100);
  add_large(271, format->quantised() ? 170 : 1100, 32);
  add_large(130, 40, 32);
  for (const int64_t tokens : {1, 5}) add_large(tokens, 33, 14336);
}

void add_hard_numbers(Suite& suite, const Format* format) {
  suite.add_large(
      "activations near 1e5",
      [=](CaseBuilder& c) {
        Values outputs;
        for (const int64_t tokens : {1, 63, 64})
          outputs.push_back(product(c, *format, tokens, 33, 256, 1.4e5F));
        return outputs;
      },
      format);
  // These make 16-bit sums of codes as large as they can be, and a block's sum of activations far more than
  // 65,504.
  suite.add(
      "extreme codes, and blocks that sum past F16",
      [=](CaseBuilder& c) {
        Values outputs;
        for (const uint8_t fill : {0x00, 0x7F, 0x80, 0xFF}) {
          const Value weight = c.weight(*format, {32, 256}, fill);
          for (const int64_t tokens : {1, 2}) {
            std::vector<float> values(256, 127 * 256);
            values.resize(tokens * 256, -127 * 256);
            outputs.push_back(matmul(c.input({tokens, 256}, values), weight));
          }
        }
        return outputs;
      },
      format);
  suite.add(
      "activations that must be rounded",
      [=](CaseBuilder& c) {
        c.data = Data::inexact;
        const Value weight = c.weight(*format, {70, 256});
        return Values{matmul(c.input({1, 256}, c.random.floats(256)), weight),
                      matmul(c.input({9, 256}, c.random.floats(9 * 256)), weight)};
      },
      format);
}

void add_views(Suite& suite, const Format* format) {
  suite.add(
      "rows 2 to 33 of a weight, and every third",
      [=](CaseBuilder& c) {
        c.in_pairs = true;
        const Value x = c.input({5, 256});
        const Value weight = c.weight(*format, {70, 256});
        const Value whole = matmul(x, weight);
        return Values{matmul(x, slice(weight, 2, 32, 0)), slice(whole, 2, 32),
                      matmul(x, slice(weight, 1, 0, 0, 3)), slice(whole, 1, 0, 1, 3)};
      },
      format);
  suite.add(
      "a weight's columns, in two halves",
      [=](CaseBuilder& c) {
        c.in_pairs = true;
        const Value x = c.input({3, 512});
        const Value weight = c.weight(*format, {40, 512});
        const auto half = [&](int64_t first) {
          return matmul(slice(x, first, 256), slice(weight, first, 256));
        };
        return Values{half(0) + half(256), matmul(x, weight)};
      },
      format);
  suite.add(
      "every other row of the input, and three axes",
      [=](CaseBuilder& c) {
        const Value weight = c.weight(*format, {62, 256});
        const Value x = c.input({3, 5, 256});
        return Values{matmul(slice(c.input({9, 256}), 0, 0, 0, 2), weight), matmul(x, weight),
                      matmul(transpose(c.fixed_input({2, 3, 256}), {1, 0, 2}), weight)};
      },
      format);
}

void add_fusions(Suite& suite, const Format* format) {
  for (const int64_t tokens : {1, 13}) {
    suite.add(
        fmt::format("each epilogue, {} tokens", tokens),
        [=](CaseBuilder& c) {
          const int64_t columns = round_up(32, format->block_values);
          const Value x = c.input({tokens, columns});
          const Value weight = c.gate_weight(*format, {38, columns});
          Values outputs = with_each_epilogue(c, [&] { return matmul(x, weight); });
          const Value residual = c.input({tokens, 38});
          const Value read_twice = matmul(x, weight);
          for (const Format* other : {format, format->quantised() ? &format::f16 : &format::q8_0}) {
            const Value up = c.gate_weight(*other, {38, columns});
            outputs.push_back(silu(matmul(x, weight)) * matmul(x, up));
            outputs.push_back(residual + matmul(x, up) * gelu_tanh(matmul(x, weight) + c.input({38})));
          }
          outputs.push_back(silu(read_twice) * read_twice);
          return outputs;
        },
        format);
  }
  suite.add(
      "a gate and a residual, 130 tokens",
      [=](CaseBuilder& c) {
        const int64_t columns = round_up(128, format->block_values);
        const Value x = c.input({130, columns});
        const Value gate = silu(matmul(x, c.gate_weight(*format, {140, columns})));
        const Value both = gate * matmul(x, c.gate_weight(*format, {140, columns}));
        return Values{both + c.input({130, 140})};
      },
      format);
  if (!format->quantised()) return;
  suite.add(
      "after a norm and after a product",
      [=](CaseBuilder& c) {
        c.data = Data::inexact;
        Values outputs;
        const Value first = c.weight(format::f32, {256, 8});
        const Value second = c.weight(*format, {70, 256});
        for (const int64_t tokens : {1, 7}) {
          outputs.push_back(
              matmul(c.builder.add(ir::RmsNorm{1e-5F}, {c.input({tokens, 256}), c.input({256})}), second));
          outputs.push_back(matmul(silu(matmul(c.input({tokens, 8}), first)), second));
        }
        return outputs;
      },
      format);
}

}  // namespace

Values with_each_epilogue(CaseBuilder& c, const std::function<Value()>& make) {
  const ir::Type type = make().type();
  const Value bias = c.input({type.columns()});
  const Value residual = c.input(type.shape);
  Values outputs;
  for (int parts = 1; parts < 16; ++parts) {
    Value y = make();
    if ((parts & 1) != 0) y = y + bias;
    if ((parts & 2) != 0)
      y = apply(ir::Unary{parts < 8 ? ir::Unary::Function::hard_swish : ir::Unary::Function::gelu}, y);
    if ((parts & 4) != 0) y = parts % 3 == 0 ? residual + y : y + residual;
    if ((parts & 8) != 0) y = relu(y);
    outputs.push_back(y);
  }
  return outputs;
}

void add_cases(Suite& suite, const ir::Weight& /*op*/) {
  for (const Format* format : format::all) {
    suite.add(
        "decoded on load",
        [=](CaseBuilder& c) {
          const Value weight = c.floats({3, 256}, *format);
          return Values{weight, c.input({2, 3, 256}) * weight};
        },
        format);
  }
  suite.add("transposed on load", [](CaseBuilder& c) {
    c.in_pairs = true;
    const Value weight = c.weight(format::f16, {7, 3, 5});
    const Value rows = c.indices({6, 0, 3});
    const Value turned =
        transpose(reshape(gather(reshape(weight, {7, 15}), rows), {c.symbol(3), 3, 5}), {0, 2, 1});
    return Values{gather(reshape(transpose(weight, {0, 2, 1}), {7, 15}), rows),
                  reshape(turned, {c.symbol(3), 15})};
  });
}

void add_cases(Suite& suite, const ir::Matmul& /*op*/) {
  suite.add_large("enough results to fill a large device twice",
                  [](CaseBuilder& c) { return Values{product(c, format::q4_0, 520, 4100, 32)}; });
  suite.add_large("a gate with more rows than a large device takes at once", [](CaseBuilder& c) {
    const Value gate = c.weight(format::q4_0, {9001, 544});
    const Value up = c.weight(format::q4_0, {9001, 544});
    Values outputs;
    for (const int64_t tokens : {1, 3}) {
      const Value x = c.input({tokens, 544});
      outputs.push_back(relu(matmul(x, gate)) * matmul(x, up));
    }
    return outputs;
  });
  suite.add_large("long rows, and many of them", [](CaseBuilder& c) {
    const Value weight = c.weight(format::q6_k, {270, 14336});
    return Values{matmul(c.input({1, 14336}), weight), matmul(c.input({2, 14336}), weight)};
  });
  for (const int64_t columns : {300, 1280}) {
    suite.add(fmt::format("three of one normalised input of {}", columns), [=](CaseBuilder& c) {
      c.data = Data::inexact;
      const Value gain = c.input({columns});
      const Value bias = c.input({columns});
      const Values weights = {c.weight(format::f16, {40, columns}), c.weight(format::bf16, {18, columns}),
                              c.weight(format::f16, {18, columns})};
      Values outputs;
      for (const int64_t tokens : {1, 5, 11}) {
        const Value x = c.input({tokens, columns}) + bias;
        for (const Value normalised :
             {apply(ir::RmsNorm{1e-5F}, x, gain), apply(ir::LayerNorm{1e-5F}, x, gain, bias)}) {
          for (const Value weight : weights) outputs.push_back(matmul(normalised, weight));
        }
      }
      return outputs;
    });
  }
  for (const Format* format : format::all) {
    add_sizes(suite, format);
    add_hard_numbers(suite, format);
    if (format->is_plain()) add_views(suite, format);
    // The other formats share their kernels' endings, of which each costs a software GPU a pipeline.
    if (format->is_plain() || format == &format::iq3_s) add_fusions(suite, format);
    for (const int64_t tokens : {1, 256}) {
      suite.add_timed(
          fmt::format("2048 x 4096, {} tokens", tokens),
          [=](CaseBuilder& c) { return Values{product(c, *format, tokens, 2048, 4096)}; }, format);
    }
  }
}

void add_cases(Suite& suite, const ir::ExpertMatmul& /*op*/) {
  for (const Format* format : format::all) {
    suite.add(
        "with a token routed to one expert twice",
        [=](CaseBuilder& c) {
          const Value experts = c.weight(*format, {4, 35, 256});
          const Value picks = c.indices({3, 3, 0, 2, 2, 0}, 2);
          return Values{apply(ir::ExpertMatmul{}, c.input({3, 1, 256}), experts, picks),
                        apply(ir::ExpertMatmul{}, c.input({3, 2, 256}), experts, picks)};
        },
        format);
    suite.add_timed(
        "2 of 8 x 512 x 2048, 1 token",
        [=](CaseBuilder& c) {
          c.operations = 2.0 * 2 * 512 * 2048;
          return Values{c.builder.add(
              ir::ExpertMatmul{},
              {c.input({1, 1, 2048}), c.weight(*format, {8, 512, 2048}), c.indices({5, 2}, 2)})};
        },
        format);
  }
  for (const int64_t tokens : {1, 40, 300}) {
    suite.add(fmt::format("a gate, with one expert never picked and one by each of {} tokens", tokens),
              [=](CaseBuilder& c) {
                std::vector<int32_t> chosen(2 * tokens, 4);
                for (int64_t token = 0; token < tokens; ++token)
                  chosen[2 * token] = static_cast<int32_t>(c.random.below(3));
                const Value picks = c.indices(chosen, 2);
                const Value x = c.input({tokens, 1, 64});
                const auto gated = [&](const Format& format) {
                  const Value gate =
                      silu(apply(ir::ExpertMatmul{}, x, c.gate_weight(format, {5, 40, 64}), picks));
                  return gate * apply(ir::ExpertMatmul{}, x, c.gate_weight(format, {5, 40, 64}), picks);
                };
                return Values{gated(format::q4_0), gated(format::f16), gated(format::f32)};
              });
  }
  suite.add_timed(
      "8 of 64 x 256 x 1024, 256 tokens",
      [](CaseBuilder& c) {
        c.operations = 2.0 * 256 * 8 * 256 * 1024;
        return Values{c.builder.add(ir::ExpertMatmul{},
                                    {c.input({256, 1, 1024}), c.weight(format::q4_k, {64, 256, 1024}),
                                     top_k(c.input({256, 64}), 8)})};
      },
      &format::q4_k);
  suite.add("routed by top-k, 70 tokens", [](CaseBuilder& c) {
    return Values{c.builder.add(
        ir::ExpertMatmul{},
        {c.input({70, 1, 64}), c.weight(format::q4_0, {5, 64, 64}), top_k(c.input({70, 5}), 2)})};
  });
}

void add_cases(Suite& suite, const ir::MixExperts& /*op*/) {
  suite.add("of 1, 3 and 10 experts, with a residual and without", [](CaseBuilder& c) {
    const auto mix = [&](int64_t tokens, int64_t count, int64_t columns) {
      const Value logits = c.input({tokens, 12}, 8);
      return apply(ir::MixExperts{}, c.input({tokens, count, columns}), logits, top_k(logits, count));
    };
    const Value residual = c.input({70, 35});
    return Values{mix(1, 1, 7), mix(2, 10, 300), residual + mix(70, 3, 35)};
  });
  suite.add_timed("8 of 128, 512 x 2048", [](CaseBuilder& c) {
    const Value rows = c.input({512, 8, 2048});
    const Value logits = c.input({512, 128});
    return Values{apply(ir::MixExperts{}, rows, logits, top_k(logits, 8))};
  });
}

void add_cases(Suite& suite, const ir::Gather& /*op*/) {
  for (const Format* format : format::all) {
    suite.add(
        "alone, and from a weight that is also multiplied",
        [=](CaseBuilder& c) {
          const Value rows = c.indices({36, 0, 31, 32, 7, 7, 17});
          const Value tied = c.weight(*format, {37, 256});
          return Values{gather(c.weight(*format, {37, 256}), rows), gather(tied, rows),
                        matmul(c.input({2, 256}), tied)};
        },
        format);
  }
  const auto rows = [](CaseBuilder& c, int64_t count, int64_t limit) {
    std::vector<int32_t> picks(count);
    for (int32_t& pick : picks) pick = static_cast<int32_t>(c.random.below(limit));
    return c.indices(picks);
  };
  suite.add("66,000 rows, of 70,000", [=](CaseBuilder& c) {
    const Value picks = rows(c, 66000, 70000);
    return Values{gather(c.input({70000, 3}), picks), gather(c.weight(format::f16, {70000, 2}), picks)};
  });
  suite.add("a matrix of indices", [](CaseBuilder& c) {
    const Value table = c.input({5, 33});
    return Values{gather(table, c.indices({4, 0, 0, 1, 2, 4}, 3))};
  });
  suite.add_timed(
      "512 rows of 4096",
      [=](CaseBuilder& c) {
        const Value table = c.weight(format::q4_k, {512, 4096});
        return Values{gather(table, rows(c, 512, 512))};
      },
      &format::q4_k);
}

}  // namespace quern
