// The self-test: before a kernel first works for a model, it runs a small graph against the reference.
#pragma once

#include <map>
#include <mutex>

#include "backends/shaders/driver.h"

namespace quern::shaders {

// For each kernel that has been tried, with its weights' format if it has any: what was wrong, or nothing.
using Verdicts = std::map<std::string, std::string>;

class Trials {
 public:
  // The first three must outlive this.
  Trials(const kit::KernelTable& table, const Abilities& device, Driver& driver, Verdicts known)
      : table_(table), device_(device), driver_(driver), verdicts_(std::move(known)) {}

  // Lowers the graph to kernels that have passed. One that fails gives way to the next tier's, with a
  // warning; if there is none, that is an error. `advice` ends either message.
  Lowered lower_proven(const ir::Graph& graph, const kit::Switches& switches, const Reporter& reporter,
                       std::string_view advice);
  Verdicts verdicts() const;

 private:
  struct Trial {
    std::string name;
    kit::KernelId row;
    const Format* format;
    std::string problem;
  };

  std::vector<Trial> trials_for(const Lowered& lowered);
  std::string try_out(kit::KernelId row, const Format* format) const;

  const kit::KernelTable& table_;
  const Abilities& device_;
  Driver& driver_;
  mutable std::mutex mutex_;
  Verdicts verdicts_;
};

}  // namespace quern::shaders
