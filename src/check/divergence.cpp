#include "check/divergence.h"

#include <algorithm>

#include "ir/copy.h"
#include "runtime/weight_reader.h"

namespace quern {
namespace {

using ir::Id;

constexpr int64_t stretch_bytes = 256 << 20;

// The same graph with each weight a whole tensor of its own, which `tensors` gets.
ir::Graph with_own_weights(const ir::Graph& graph, const TensorSource& source, MemoryTensors& tensors) {
  const std::vector<WeightReader> readers = find_weights(graph, source);
  const auto make_whole = [&](ir::Op& op) {
    auto* weight = std::get_if<ir::Weight>(&op);
    if (weight == nullptr) return;
    const WeightReader& reader = readers[tensors.infos.size()];
    while (std::ranges::count(tensors.infos, weight->label, &TensorInfo::name) > 0) weight->label += "'";
    weight->view = {};
    std::vector<int64_t> shape;
    for (const ir::Dim& dim : weight->shape) shape.push_back(dim.constant);
    const Bytes bytes = reader.read(0, reader.rows());
    tensors.add(weight->label, *weight->format, shape, {bytes.data.begin(), bytes.data.end()});
  };
  ir::Builder builder(graph.name());
  return builder.finish(copy_into(builder, graph, make_whole));
}

class Tracer {
 public:
  Tracer(const Program& program, std::span<const RunData> runs, const TensorSource& source,
         const Target& trusted, int threads)
      : graph_(program.graph()),
        runs_(runs),
        source_(source),
        device_(program.target()),
        trusted_(trusted),
        threads_(threads),
        observed_(graph_.size()),
        moved_(graph_.size()),
        rounds_(graph_.size()),
        last_uses_(graph_.size(), ir::no_value),
        values_(runs.size()) {
    for (const Part& part : program.parts()) {
      for (const Part::Step& step : part.steps()) {
        if (step.completes && graph_[step.node].type.dense()) observed_[step.node] = true;
      }
    }
    for (const Id id : graph_.outputs()) {
      observed_[id] = graph_[id].as<ir::Input>() == nullptr;
      last_uses_[id] = graph_.size();
    }
    for (const Fallback& fallback : program.fallbacks()) moved_[fallback.node] = fallback.moved();
    note_uses();
    note_rounding(program);
    for (size_t run = 0; run < runs.size(); ++run) {
      for (size_t input = 0; input < graph_.inputs().size(); ++input)
        values_[run][graph_.inputs()[input]] = runs[run].inputs[input];
    }
  }

  Trace run(const Reporter& reporter) {
    for (Id first = 0, end = 0; first < graph_.size() && !trace_.divergence; first = end) {
      end = stretch_end(first);
      compare_stretch(first, end, [&](size_t run) {
        reporter.progress("verifying", first * runs_.size() + (end - first) * run,
                          graph_.size() * runs_.size());
      });
      for (auto& values : values_)
        std::erase_if(values, [&](const auto& value) { return last_uses_[value.first] < end; });
    }
    for (size_t run = 0; run < runs_.size() && !trace_.divergence; ++run) {
      Outputs& outputs = trace_.outputs.emplace_back();
      for (const Id id : graph_.outputs()) outputs.push_back(values_[run].at(id));
    }
    return std::move(trace_);
  }

 private:
  bool is_write(Id id) const { return graph_[id].as<ir::KvWrite>() != nullptr; }

  // A value that is not observed is computed again by whatever needs it.
  void note_uses() {
    for (Id id = graph_.size() - 1; id >= 0; --id) {
      const Id use = observed_[id] ? id : std::max(last_uses_[id], is_write(id) ? id : ir::no_value);
      for (const Id operand : graph_[id].operands) last_uses_[operand] = std::max(last_uses_[operand], use);
    }
  }

  // The program's graph is the whole one, or has these origins in it.
  void note_rounding(const Program& program, std::span<const Id> origins = {}) {
    for (const Part& part : program.parts()) {
      for (const Part::Step& step : part.steps()) {
        rounds_[origins.empty() ? step.node : origins[step.node]] |= rounds_of(part, step);
      }
    }
    for (Id id = 0; id < graph_.size(); ++id) {
      for (const Id operand : graph_[id].operands) rounds_[id] |= observed_[operand] ? 0 : rounds_[operand];
      trace_.rounds |= rounds_[id];
    }
  }

  // A stretch never ends between a cache's writing and its reading.
  Id stretch_end(Id first) const {
    int64_t bytes = 0;
    Id end = first;
    for (Id open_until = 0; end < graph_.size() && (bytes < stretch_bytes || end <= open_until); ++end) {
      const ir::Node& node = graph_[end];
      if (is_write(end)) open_until = std::max(open_until, last_uses_[end]);
      if (const auto* weight = node.as<ir::Weight>())
        bytes += weight->format->bytes_for(node.type.elements({}));
      for (size_t run = 0; observed_[end] && run < runs_.size(); ++run)
        bytes += 4 * node.type.elements(runs_[run].sizes);
    }
    return end;
  }

  RunData data_for(const ir::Rewritten& piece, size_t run) const {
    RunData data = {runs_[run].label, runs_[run].sizes};
    for (const Id input : piece.graph.inputs()) {
      const Id id = piece.origins[input];
      Array& array = data.inputs.emplace_back(values_[run].at(id));
      // A wrong index is reported where it is made, and must not stop the run that finds it.
      const auto last = static_cast<int32_t>(graph_[id].type.below - 1);
      for (int32_t& index : array.indices) index = last < 0 ? index : std::clamp(index, 0, last);
    }
    return data;
  }

  void compare_stretch(Id first, Id end, const std::function<void(size_t)>& before_run) {
    std::vector<Id> outputs;
    std::vector<Id> writes;
    for (Id id = first; id < end; ++id) {
      if (observed_[id] || is_write(id)) (is_write(id) ? writes : outputs).push_back(id);
    }
    const ir::Rewritten joined =
        extract(graph_, outputs, writes, [&](Id id) { return observed_[id] && id < first; });
    const ir::Rewritten apart = extract(graph_, outputs, writes, [&](Id id) { return observed_[id]; });
    Runner device(load_program(device_, joined.graph, source_, threads_, {}), runs_, threads_);
    Runner trusted(load_program(trusted_, apart.graph, source_, threads_, {}), runs_, threads_);
    note_rounding(trusted.instance().program(), apart.origins);

    struct Fault {
      size_t output, run;
      Difference difference;
      double tolerance;
    };
    std::optional<Fault> fault;
    for (size_t run = 0; run < runs_.size(); ++run) {
      before_run(run);
      Outputs actual = device.run(data_for(joined, run));
      for (size_t index = 0; index < outputs.size(); ++index)
        values_[run][outputs[index]] = std::move(actual[index]);
      const Outputs expected = trusted.run(data_for(apart, run));
      for (size_t index = 0; index < (fault ? fault->output : outputs.size()); ++index) {
        const Id id = outputs[index];
        const Difference difference = compare(values_[run][id], expected[index], graph_[id].type);
        const double tolerance = tolerance_for(rounds_[id], Data::real);
        if (difference.error > tolerance) {
          fault = {index, run, difference, tolerance};
        } else {
          trace_.largest_error = std::max(trace_.largest_error, difference.error);
        }
      }
    }
    for (size_t index = 0; index < (fault ? fault->output : outputs.size()); ++index) {
      ++(moved_[outputs[index]] ? trace_.moved_values : trace_.values);
    }
    if (!fault) return;
    const Id node = outputs[fault->output];
    trace_.divergence = {node,
                         fault->run,
                         fault->difference,
                         fault->tolerance,
                         case_for(node, fault->run, node),
                         case_for(node, fault->run, first)};
  }

  // The steps that made its operands are included, if they come at or after `earliest`.
  Case case_for(Id node, size_t last_run, Id earliest) const {
    const std::vector<Id> near =
        extract(graph_, std::array{node}, {}, [&](Id id) { return observed_[id]; }).origins;
    const ir::Rewritten piece = extract(graph_, std::array{node}, {}, [&](Id id) {
      return observed_[id] && (id < earliest || std::ranges::count(near, id) == 0);
    });
    MemoryTensors weights;
    ir::Graph graph = with_own_weights(piece.graph, source_, weights);
    Case test = {std::move(graph), std::move(weights), {}, Data::real};
    const bool has_state =
        std::ranges::any_of(piece.origins, [&](Id id) { return has_effect(graph_[id].op); });
    for (size_t run = has_state ? 0 : last_run; run <= last_run; ++run)
      test.runs.push_back(data_for(piece, run));
    return test;
  }

  const ir::Graph& graph_;
  std::span<const RunData> runs_;
  const TensorSource& source_;
  const Target& device_;
  const Target& trusted_;
  int threads_;
  std::vector<bool> observed_;
  std::vector<bool> moved_;  // to another device
  std::vector<uint32_t> rounds_;
  std::vector<Id> last_uses_;
  std::vector<std::map<Id, Array>>
      values_;  // of each run: inputs, and the device's results that are still needed
  Trace trace_;
};

}  // namespace

Trace trace(const Program& program, std::span<const RunData> runs, const TensorSource& source,
            const Target& trusted, int threads, const Reporter& reporter) {
  return Tracer(program, runs, source, trusted, threads).run(reporter);
}

}  // namespace quern
