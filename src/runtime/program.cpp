#include "runtime/program.h"

#include <algorithm>
#include <atomic>
#include <optional>
#include <unordered_map>

#include "base/numbers.h"
#include "base/parallel.h"
#include "base/resources.h"
#include "ir/composites.h"
#include "ir/serialise.h"

namespace quern {
namespace {

ir::Graph fit_to_device(const Device& device, ir::Graph graph) {
  for (auto refusals = device.check(graph); !refusals.empty(); refusals = device.check(graph)) {
    std::vector<bool> refused(graph.size());
    for (const auto& [node, reason] : refusals) {
      if (!is_composite(graph[node].op)) {
        fail(Code::unsupported, "device {} cannot run {}: {}; use another device", device.info().name,
             describe(graph, node), reason);
      }
      refused[node] = true;
    }
    graph = expand_composites(graph, [&](ir::Id node) { return refused[node]; });
  }
  return graph;
}

// For each of the graph's weights, its place in the source.
std::vector<size_t> find_tensors(const ir::Graph& graph, const TensorSource& source) {
  std::unordered_map<std::string_view, size_t> by_name;
  for (size_t index = 0; index < source.tensors().size(); ++index)
    by_name[source.tensors()[index].name] = index;
  std::vector<size_t> indices;
  for (const ir::Id id : graph.weights()) {
    const ir::Weight& weight = *graph[id].as<ir::Weight>();
    const auto found = by_name.find(weight.label);
    const TensorInfo* tensor = found == by_name.end() ? nullptr : &source.tensors()[found->second];
    if (tensor == nullptr || tensor->format != weight.format ||
        ir::Shape(tensor->shape.begin(), tensor->shape.end()) != weight.shape) {
      fail(Code::bad_file, "the source has no {} tensor for {}", weight.format->name, describe(graph, id));
    }
    indices.push_back(found->second);
  }
  return indices;
}

void check_count(std::string_view what, size_t given, size_t expected) {
  if (given != expected) fail(Code::invalid_argument, "the graph has {} {}, not {}", expected, what, given);
}

}  // namespace

Program::Program(std::shared_ptr<Device> device, ir::Graph graph, const Reporter& reporter)
    : device_(std::move(device)),
      graph_(fit_to_device(*device_, std::move(graph))),
      handle_(nullptr, device_->plugin().table->free_program) {
  const std::vector<uint8_t> bytes = serialise(graph_);
  std::vector<std::string> warnings;
  const quern_plugin_on_warning note = [](void* user, const char* message) {
    static_cast<std::vector<std::string>*>(user)->emplace_back(message);
  };
  quern_plugin_program* compiled = nullptr;
  device_->plugin().call(&quern_plugin::compile, device_->handle(), bytes.data(), bytes.size(), note,
                         &warnings, &compiled);
  handle_.reset(compiled);
  for (const std::string& warning : warnings) reporter.warn(warning);
}

quern_plugin_weight_info Program::weight_info(size_t weight) const {
  quern_plugin_weight_info info = {};
  device_->plugin().call(&quern_plugin::describe_weight, handle(), weight, &info);
  return info;
}

quern_plugin_memory Program::memory(ir::Sizes bounds, int threads) const {
  check_count("symbols", bounds.size(), graph_.symbols().size());
  const quern_plugin_instance_config config = {bounds.data(), threads};
  quern_plugin_memory memory = {};
  device_->plugin().call(&quern_plugin::describe_memory, handle(), &config, &memory);
  return memory;
}

void Program::load_weights(const TensorSource& source, int threads, const Reporter& reporter) {
  struct Piece {
    size_t weight;
    int64_t first_row;
    int64_t row_count;
    std::optional<int64_t> place;  // in `computed_`, if it does not go to the device
  };
  constexpr int64_t piece_bytes = 4 << 20;
  const std::vector<size_t> tensors = find_tensors(graph_, source);
  const Plugin& plugin = device_->plugin();
  const auto send = [&](size_t weight, int64_t first_row, int64_t row_count, const uint8_t* rows) {
    plugin.call(&quern_plugin::load_weight, handle_.get(), weight, first_row, row_count, rows);
  };
  plugin.call(&quern_plugin::reserve_weights, handle_.get());

  std::vector<Piece> pieces;
  uint64_t total_bytes = 0;
  int64_t computed_bytes = 0;
  for (size_t weight = 0; weight < tensors.size(); ++weight) {
    const TensorInfo& tensor = source.tensors()[tensors[weight]];
    const int64_t step = weight_info(weight).row_step;
    if (step == 0 && source.read(tensors[weight], 0, 1).mapped) {
      send(weight, 0, tensor.rows(),
           mapped_.emplace_back(source.read(tensors[weight], 0, tensor.rows())).data.data());
      continue;
    }
    const int64_t row_bytes = tensor.bytes() / tensor.rows();
    const int64_t rows = round_up(divide_up(piece_bytes, row_bytes), std::max<int64_t>(step, 1));
    for (int64_t first = 0; first < tensor.rows(); first += rows) {
      pieces.push_back({weight, first, std::min(rows, tensor.rows() - first)});
      if (step == 0) pieces.back().place = computed_bytes + first * row_bytes;
    }
    total_bytes += tensor.bytes();
    if (step == 0) computed_bytes += round_up(tensor.bytes(), 64);
  }
  computed_ =
      PageBuffer(computed_bytes, "weights that change as they load: convert the model to a file first");

  std::atomic<uint64_t> done_bytes = 0;
  parallel_for(resolve_thread_count(threads), std::ssize(pieces), [&](int64_t index, int worker) {
    if (worker == 0) reporter.progress("loading", done_bytes, total_bytes);
    const Piece& piece = pieces[index];
    const Bytes rows = source.read(tensors[piece.weight], piece.first_row, piece.row_count);
    if (piece.place) {
      std::ranges::copy(rows.data, computed_.data() + *piece.place);
    } else {
      send(piece.weight, piece.first_row, piece.row_count, rows.data.data());
    }
    done_bytes += rows.data.size();
  });
  for (const Piece& piece : pieces) {
    if (!piece.place || piece.first_row > 0) continue;
    send(piece.weight, 0, source.tensors()[tensors[piece.weight]].rows(), computed_.data() + *piece.place);
  }
  reporter.progress("loading", total_bytes, total_bytes);
}

Instance::Instance(std::shared_ptr<const Program> program, ir::Sizes bounds, int threads)
    : program_(std::move(program)), handle_(nullptr, program_->device().plugin().table->free_instance) {
  check_count("symbols", bounds.size(), program_->graph().symbols().size());
  const quern_plugin_instance_config config = {bounds.data(), threads};
  quern_plugin_instance* made = nullptr;
  program_->device().plugin().call(&quern_plugin::instantiate, program_->handle(), &config, &made);
  handle_.reset(made);
}

void Instance::run(ir::Sizes sizes, std::span<const void* const> inputs, std::span<void* const> outputs) {
  const ir::Graph& graph = program_->graph();
  check_count("symbols", sizes.size(), graph.symbols().size());
  check_count("inputs", inputs.size(), graph.inputs().size());
  check_count("outputs", outputs.size(), graph.outputs().size());
  const Plugin& plugin = program_->device().plugin();
  const quern_plugin_run arguments = {sizes.data(), inputs.data(), outputs.data()};
  plugin.call(&quern_plugin::submit, handle_.get(), &arguments);
  for (int32_t done = 0; done == 0;) plugin.call(&quern_plugin::poll, handle_.get(), 1, &done);
}

}  // namespace quern
