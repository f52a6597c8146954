#include "check/suite.h"

namespace quern {

Case Recipe::make(uint32_t seed) const {
  for (const char letter : op + name) seed = seed * 31 + static_cast<uint8_t>(letter);
  CaseBuilder builder(seed);
  return builder.finish(build(builder));
}

void Suite::put(Recipe::Use use, std::string& name, Build& build, const Format* format) {
  if (format != nullptr) name = fmt::format("{} {}", format->name, name);
  recipes.push_back({op, std::move(name), use, format, std::move(build)});
}

std::vector<Recipe> all_recipes() {
  Suite suite;
  const auto add = [&]<class T>(T op) {
    size_t functions = 1;
    if constexpr (requires { T::functions; }) functions = T::functions.size();
    for (size_t function = 0; function < functions; ++function) {
      if constexpr (requires { T::functions; }) op.function = static_cast<typename T::Function>(function);
      suite.op = full_name_of(ir::Op(op));
      add_cases(suite, op);
    }
  };
  for (const ir::Op& op : ir::all_ops()) std::visit(add, op);
  suite.op = random_graphs;
  add_random_graphs(suite);
  return std::move(suite.recipes);
}

}  // namespace quern
