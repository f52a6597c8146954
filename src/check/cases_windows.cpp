// Ops that slide a window.
#include "check/suite.h"

namespace quern {
namespace {

using ir::Value;
using ir::Window;
using Values = Recipe::Values;

struct Setting {
  const char* name;
  ir::Shape places;  // the input without its channels
  Window window;
};

// Each axis is size, stride, padding before, padding after and dilation.
const std::vector<Setting>& settings() {
  static const std::vector<Setting> all = {
      {"3 taps", {50}, {{3, 1, 1, 1}}},
      {"3 taps, stride 2, a batch", {2, 31}, {{3, 2, 1, 1}}},
      {"4 taps, causal", {19}, {{4, 1, 3, 0}}},
      {"9 taps over 2 places", {2}, {{9, 1, 4, 4}}},
      {"31 taps", {130}, {{31, 1, 15, 15}}},
      {"5 taps, stride 3, dilation 2", {40}, {{5, 3, 2, 1, 2}}},
      {"1 x 1", {2, 3, 5}, {{}, {}}},
      {"1 x 1, stride 2", {1, 7, 6}, {{1, 2}, {1, 2}}},
      {"3 x 3", {1, 5, 24}, {{3, 1, 1, 1}, {3, 1, 1, 1}}},
      {"3 x 3, stride 2, no batch", {9, 33}, {{3, 2, 1, 1}, {3, 2, 1, 1}}},
      {"5 x 5", {1, 4, 19}, {{5, 1, 2, 2}, {5, 1, 2, 2}}},
      {"5 x 5, stride 2, padded at the end", {2, 6, 34}, {{5, 2, 1, 2}, {5, 2, 1, 2}}},
      {"7 x 7", {1, 3, 21}, {{7, 1, 3, 3}, {7, 1, 3, 3}}},
      {"9 x 11, stride 2 across", {1, 18, 20}, {{9, 1, 4, 4}, {11, 2, 5, 5}}},
      {"4 x 4, stride 4", {1, 8, 13}, {{4, 4}, {4, 4}}},
      {"3 x 3, dilated downwards", {1, 9, 9}, {{3, 1, 1, 1, 2}, {3, 1, 1, 1}}},
      {"2 x 3, each axis its own", {3, 7, 8}, {{2, 2, 0, 1, 3}, {3, 1, 2, 0, 2}}},
  };
  return all;
}

Value image(CaseBuilder& c, ir::Shape places, int64_t channels) {
  places.emplace_back(channels);
  return c.input(places);
}

using Make = std::function<Value(CaseBuilder&, Value image, const Window&)>;

void add_settings(Suite& suite, const std::vector<int64_t>& channel_counts, const Make& make,
                  const Format* format = nullptr) {
  for (const Setting& setting : settings()) {
    suite.add(
        setting.name,
        [=](CaseBuilder& c) {
          Values outputs;
          for (const int64_t channels : channel_counts)
            outputs.push_back(make(c, image(c, setting.places, channels), setting.window));
          return outputs;
        },
        format);
  }
}

const Window& three_by_three() {
  static const Window window = {{3, 1, 1, 1}, {3, 1, 1, 1}};
  return window;
}

Value convolve(CaseBuilder& c, const Format& format, Value x, int64_t outputs, const Window& window,
               int64_t groups = 1) {
  return apply(ir::Conv{window, groups}, x,
               c.weight(format, {outputs, taps_of(window) * x.type().columns() / groups}));
}

Value depthwise(CaseBuilder& c, Value x, const Window& window) {
  return apply(ir::DepthwiseConv{window}, x, c.floats({taps_of(window), x.type().columns()}));
}

// What both kinds of convolution must do. `weigh` gives the function that applies one weight to any image.
void add_hard_cases(
    Suite& suite,
    const std::function<std::function<Value(Value)>(CaseBuilder&, int64_t, const Window&)>& weigh) {
  suite.add_large("176,000 places",
                  [=](CaseBuilder& c) { return Values{weigh(c, 2, {{3, 1, 1, 1}})(c.input({176000, 2}))}; });
  suite.add("a batch of three, and three single runs", [=](CaseBuilder& c) {
    c.in_pairs = true;
    const Value batch = c.fixed_input({3, 5, 9, 20});
    const auto apply_to = weigh(c, 20, three_by_three());
    Values singles;
    for (int64_t item = 0; item < 3; ++item) singles.push_back(apply_to(slice(batch, item, 1, 0)));
    return Values{apply_to(batch), concat(singles, 0)};
  });
  for (const int64_t width : {9, 13}) {
    suite.add(fmt::format("each epilogue, {} places wide", width), [=](CaseBuilder& c) {
      const int64_t channels = width == 9 ? 19 : 20;
      const Value x = c.input({2, 3, width, channels});
      const auto apply_to = weigh(c, channels, three_by_three());
      return with_each_epilogue(c, [&] { return apply_to(x); });
    });
  }
  suite.add("three lengths in one instance", [=](CaseBuilder& c) {
    const Value x = c.input({23, 17});
    const Value y = weigh(c, 17, {{3, 2, 1, 1}})(x);
    for (const int64_t length : {64, 1}) c.run_before({{x.id, {c.random.exact_floats(length * 17)}}});
    return Values{y};
  });
}

}  // namespace

void add_cases(Suite& suite, const ir::Windows& /*op*/) {
  add_settings(suite, {1, 12, 19},
               [](CaseBuilder&, Value x, const Window& window) { return apply(ir::Windows{window, -2}, x); });
  suite.add_timed("3 x 3 of 56 x 56 x 64", [](CaseBuilder& c) {
    return Values{apply(ir::Windows{three_by_three()}, c.input({1, 56, 56, 64}))};
  });
}

void add_cases(Suite& suite, const ir::OverlapAdd& /*op*/) {
  add_settings(suite, {1, 19}, [](CaseBuilder& c, Value x, const Window& window) {
    ir::Shape shape = x.type().shape;
    shape.back() = shape.back() * taps_of(window);
    return apply(ir::OverlapAdd{window}, c.input(shape));
  });
  suite.add("a lengthened result",
            [](CaseBuilder& c) { return Values{apply(ir::OverlapAdd{{{2, 3, 0, -2}}}, c.input({5, 6}))}; });
  suite.add_timed("3 x 3 of 56 x 56 x 64", [](CaseBuilder& c) {
    return Values{apply(ir::OverlapAdd{three_by_three()}, c.input({1, 56, 56, 576}))};
  });
}

void add_cases(Suite& suite, const ir::Conv& /*op*/) {
  add_settings(
      suite, {3, 20},
      [](CaseBuilder& c, Value x, const Window& window) {
        return convolve(c, format::f32, x, x.type().columns() == 3 ? 8 : 35, window);
      },
      &format::f32);
  for (const Format* format : format::all) {
    if (!format->is_plain() && format != &format::q2_k) continue;
    const int64_t channels = std::max(32, format->block_values);
    suite.add(
        "in one and two axes, and in groups",
        [=](CaseBuilder& c) {
          return Values{convolve(c, *format, c.input({2, 9, channels}), 33, {{3, 2, 1, 1}}),
                        convolve(c, *format, c.input({1, 3, 4, channels}), 7, three_by_three()),
                        convolve(c, *format, c.input({4, channels}), 7, {{}}),
                        convolve(c, *format, c.input({5, 3 * channels}), 12, {{2}}, 3)};
        },
        format);
    if (format->quantised() && format != &format::q8_0) continue;
    suite.add_timed(
        "3 x 3, stride 2, of 56 x 56 x 128",
        [=](CaseBuilder& c) {
          c.operations = 2.0 * 28 * 28 * 128 * 128 * 9;
          return Values{convolve(c, *format, c.input({1, 56, 56, 128}), 128, {{3, 2, 1, 1}, {3, 2, 1, 1}})};
        },
        format);
  }
  suite.add_timed("F32 3 x 3 of 28 x 28 x 128", [](CaseBuilder& c) {
    c.operations = 2.0 * 28 * 28 * 128 * 128 * 9;
    return Values{convolve(c, format::f32, c.input({1, 28, 28, 128}), 128, three_by_three())};
  });
  suite.add("in groups, with a weight in PyTorch's layout", [](CaseBuilder& c) {
    const Value weight = reshape(transpose(c.weight(format::f32, {6, 4, 3}), {0, 2, 1}), {6, 12});
    return Values{apply(ir::Conv{{{3}}, 2}, c.input({9, 8}), weight)};
  });
  suite.add("3 x 3 of a larger image, padded unevenly", [](CaseBuilder& c) {
    return Values{convolve(c, format::f32, c.input({2, 31, 30, 16}), 40, {{3, 1, 0, 1}, {3, 1, 2, 1}}),
                  convolve(c, format::f16, c.input({2, 13, 17}), 9, three_by_three()),
                  convolve(c, format::f32, c.input({2, 14, 17}), 9, three_by_three()),
                  convolve(c, format::bf16, c.input({3, 403, 16}), 5, three_by_three())};
  });
  suite.add_large("weights that outgrow a cache", [](CaseBuilder& c) {
    return Values{convolve(c, format::f32, c.input({1, 3, 5, 128}), 200, three_by_three())};
  });
  add_hard_cases(suite, [](CaseBuilder& c, int64_t channels, const Window& window) {
    const Value weight = c.weight(format::f16, {channels, taps_of(window) * channels});
    return [=](Value x) { return apply(ir::Conv{window}, x, weight); };
  });
}

void add_cases(Suite& suite, const ir::DepthwiseConv& /*op*/) {
  add_settings(suite, {3, 36, 37}, depthwise);
  suite.add("a quantised filter", [](CaseBuilder& c) {
    return Values{c.builder.add(ir::DepthwiseConv{three_by_three()},
                                {c.input({1, 4, 4, 64}), c.floats({9, 64}, format::q8_0)})};
  });
  add_hard_cases(suite, [](CaseBuilder& c, int64_t channels, const Window& window) {
    const Value filter = c.floats({taps_of(window), channels});
    return [=](Value x) { return apply(ir::DepthwiseConv{window}, x, filter); };
  });
  for (const Setting& timed :
       {Setting{"3 x 3 of 56 x 56 x 72", {1, 56, 56, 72}, three_by_three()},
        Setting{"7 x 7 of 56 x 56 x 96", {1, 56, 56, 96}, {{7, 1, 3, 3}, {7, 1, 3, 3}}},
        Setting{"31 taps of 1000 x 512", {1000, 512}, {{31, 1, 15, 15}}}}) {
    suite.add_timed(timed.name, [=](CaseBuilder& c) {
      c.operations =
          2.0 * static_cast<double>(ir::Type{.shape = timed.places}.elements({}) * taps_of(timed.window));
      return Values{depthwise(c, c.input(timed.places), timed.window)};
    });
  }
}

void add_cases(Suite& suite, const ir::ConvTranspose& /*op*/) {
  const auto spread = [](CaseBuilder& c, const Format& format, Value x, const Window& window,
                         int64_t groups) {
    return apply(ir::ConvTranspose{window, groups}, x,
                 c.weight(format, {groups * taps_of(window) * 5, x.type().columns() / groups}));
  };
  add_settings(suite, {6}, [=](CaseBuilder& c, Value x, const Window& window) {
    return spread(c, format::f32, x, window, 2);
  });
  suite.add("a group for each channel", [=](CaseBuilder& c) {
    return Values{spread(c, format::f32, c.input({2, 4, 5, 7}), {{2, 2}, {3, 1, 1, 1}}, 7),
                  c.builder.add(ir::ConvTranspose{{{12, 2, 5, 5}}, 37},
                                {c.input({21, 37}), c.weight(format::f16, {37 * 12, 1})})};
  });
  for (const Format* format : {&format::f16, &format::q8_0, &format::q4_k}) {
    suite.add(
        "with output padding",
        [=](CaseBuilder& c) { return Values{spread(c, *format, c.input({7, 256}), {{4, 2, 1, 0}}, 1)}; },
        format);
  }
  suite.add_timed("F32 4 taps, stride 2, of 1000 x 256", [](CaseBuilder& c) {
    c.operations = 2.0 * 1000 * 256 * 4 * 128;
    return Values{c.builder.add(ir::ConvTranspose{{{4, 2, 1, 1}}},
                                {c.input({1000, 256}), c.weight(format::f32, {4 * 128, 256})})};
  });
}

void add_cases(Suite& suite, const ir::Pool& op) {
  add_settings(suite, {1, 19}, [=](CaseBuilder&, Value x, const Window& window) {
    return apply(ir::Pool{op.function, window}, x);
  });
  suite.add_timed("3 x 3, stride 2, of 112 x 112 x 64", [=](CaseBuilder& c) {
    return Values{apply(ir::Pool{op.function, {{3, 2, 1, 1}, {3, 2, 1, 1}}}, c.input({1, 112, 112, 64}))};
  });
}

}  // namespace quern
