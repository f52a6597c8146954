#include "runtime/part.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <optional>

#include "base/numbers.h"
#include "base/parallel.h"
#include "base/resources.h"
#include "runtime/weight_reader.h"

namespace quern {
namespace {

constexpr int64_t copy_alignment = 64;

}  // namespace

Part::Part(Device device, Placement::Part placed, const Reporter& reporter)
    : device_(std::move(device)),
      placed_(std::move(placed)),
      view_(graph(), device_.switched_off()),
      handle_(nullptr, device_.plugin().table->free_program) {
  const quern_plugin& table = *device_.plugin().table;
  if (!graph().weights().empty() && (table.describe_weight == nullptr || table.load_weight == nullptr)) {
    fail(Code::device, "device {} accepts weights but cannot load them: mend its plugin",
         device_.info().name);
  }
  std::vector<std::string> warnings;
  const quern_plugin_on_warning note = [](void* user, const char* message) {
    static_cast<std::vector<std::string>*>(user)->emplace_back(message);
  };
  quern_plugin_program* compiled = nullptr;
  device_.plugin().call(&quern_plugin::compile, device_.handle(), view_.view(), note, &warnings, &compiled);
  handle_.reset(compiled);
  for (const std::string& warning : warnings) reporter.warn(warning);
  list_steps();
}

void Part::list_steps() {
  if (const auto list = device_.plugin().table->list_steps) {
    const quern_plugin_on_step note = [](void* user, const quern_plugin_step* step) {
      static_cast<std::vector<Step>*>(user)->push_back(
          {step->node, true, {step->kernels, step->kernels + step->kernel_count}});
    };
    list(handle(), note, &steps_);
  } else {
    for (ir::Id id = 0; id < graph().size(); ++id) {
      const int32_t kernel = device_.kernel_for(graph()[id].op);
      if (kernel >= 0) steps_.push_back({id, true, {kernel}});
    }
  }
  for (Step& step : steps_) {
    const auto unknown = [&](int32_t kernel) {
      return kernel < 0 || kernel >= std::ssize(device_.kernels());
    };
    if (step.node < 0 || step.node >= graph().size() || step.kernels.empty() ||
        std::ranges::any_of(step.kernels, unknown)) {
      fail(Code::device, "device {} lists a step with no such node or kernel: mend its plugin",
           device_.info().name);
    }
    const ir::Id origin = placed_.piece.origins[step.node];
    step.completes = placed_.piece.values[origin] == step.node;
    step.node = origin;
  }
}

quern_plugin_weight_info Part::weight_info(size_t index) const {
  quern_plugin_weight_info info = {};
  device_.plugin().call(&quern_plugin::describe_weight, handle(), index, &info);
  return info;
}

quern_plugin_memory Part::memory(ir::Sizes bounds, int threads, bool borrows) const {
  const quern_plugin_instance_config config = {bounds.data(), resolve_thread_count(threads),
                                               borrows ? uint32_t{QUERN_INSTANCE_BORROWS} : 0};
  quern_plugin_memory memory = {};
  device_.plugin().call(&quern_plugin::describe_memory, handle(), &config, &memory);
  return memory;
}

std::vector<size_t> lenders_of(const std::deque<Part>& parts, ir::Sizes bounds, int threads) {
  std::map<std::string, std::vector<size_t>> by_device;
  for (size_t index = 0; index < parts.size(); ++index)
    by_device[parts[index].device().info().name].push_back(index);
  std::vector<size_t> lenders(parts.size());
  for (const auto& [device, group] : by_device) {
    std::pair<int64_t, size_t> largest = {0, group[0]};
    for (size_t place = 0; group.size() > 1 && place < group.size(); ++place)
      largest = std::max(largest, {parts[group[place]].memory(bounds, threads).scratch_bytes, group[place]});
    for (const size_t index : group) lenders[index] = largest.second;
  }
  return lenders;
}

std::vector<quern_plugin_memory> memory_of(const std::deque<Part>& parts, ir::Sizes bounds, int threads) {
  const std::vector<size_t> lenders = lenders_of(parts, bounds, threads);
  std::vector<quern_plugin_memory> memory(parts.size());
  for (size_t index = 0; index < parts.size(); ++index)
    memory[index] = parts[index].memory(bounds, threads, lenders[index] != index);
  return memory;
}

int64_t Part::copied_bytes(const TensorSource& source) const {
  const std::vector<WeightReader> readers = find_weights(graph(), source);
  int64_t bytes = 0;
  for (size_t index = 0; index < readers.size(); ++index) {
    if (weight_info(index).row_step > 0 || readers[index].mapped()) continue;
    bytes += round_up(readers[index].bytes(), copy_alignment);
  }
  return bytes;
}

void Part::load_weights(const TensorSource& source, int threads,
                        const std::function<void(int64_t)>& on_piece) {
  struct Piece {
    size_t weight;
    int64_t first_row;
    int64_t row_count;
    uint8_t* copy;  // where it goes, if not to the device
  };
  constexpr int64_t piece_bytes = 4 << 20;
  const std::vector<WeightReader> readers = find_weights(graph(), source);
  const auto send = [&](size_t weight, int64_t first_row, int64_t row_count, const uint8_t* rows) {
    device_.plugin().call(&quern_plugin::load_weight, handle_.get(), weight, first_row, row_count, rows);
  };
  device_.plugin().call(&quern_plugin::reserve_weights, handle_.get());
  copied_ =
      PageBuffer(copied_bytes(source), "weights that change as they load: convert the model to a file first",
                 memory_limit() / 8);

  std::vector<Piece> pieces;
  uint8_t* next_copy = copied_.data();
  for (size_t weight = 0; weight < readers.size(); ++weight) {
    const WeightReader& reader = readers[weight];
    const int64_t step = weight_info(weight).row_step;
    if (step == 0 && reader.mapped()) {
      send(weight, 0, reader.rows(), mapped_.emplace_back(reader.read(0, reader.rows())).data.data());
      continue;
    }
    const int64_t rows = round_up(divide_up(piece_bytes, reader.row_bytes()), std::max<int64_t>(step, 1));
    for (int64_t first = 0; first < reader.rows(); first += rows) {
      pieces.push_back({weight, first, std::min(rows, reader.rows() - first),
                        step == 0 ? next_copy + first * reader.row_bytes() : nullptr});
    }
    if (step == 0) next_copy += round_up(reader.bytes(), copy_alignment);
  }

  std::atomic<int64_t> done_bytes = 0;
  parallel_for(resolve_thread_count(threads), std::ssize(pieces), [&](int64_t index, int worker) {
    if (worker == 0) on_piece(done_bytes);
    const Piece& piece = pieces[index];
    const Bytes rows = readers[piece.weight].read(piece.first_row, piece.row_count);
    if (piece.copy != nullptr) {
      std::ranges::copy(rows.data, piece.copy);
    } else {
      send(piece.weight, piece.first_row, piece.row_count, rows.data.data());
    }
    done_bytes += std::ssize(rows.data);
  });
  for (const Piece& piece : pieces) {
    if (piece.copy != nullptr && piece.first_row == 0)
      send(piece.weight, 0, readers[piece.weight].rows(), piece.copy);
  }
}

}  // namespace quern
