#include "check/case_file.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/numbers.h"
#include "base/resources.h"
#include "formats/gguf.h"
#include "formats/gguf_writer.h"
#include "ir/rewrite.h"
#include "ir/serialise.h"

namespace quern {
namespace {

constexpr std::string_view architecture = "quern-case";
constexpr int64_t most_runs = 1 << 16;

std::string key(std::string_view name) { return fmt::format("{}.{}", architecture, name); }
std::string sizes_key(size_t run) { return key(fmt::format("run.{}.sizes", run)); }
std::string input_name(size_t run, size_t input) { return fmt::format("run.{}.input.{}", run, input); }
std::string weight_name(size_t weight) { return fmt::format("weight.{}", weight); }

// As the reference will run it: a composite's decomposition may hold far larger values than its result.
ir::Graph expanded(ir::Graph graph) {
  for (ir::Id id = 0; id < graph.size(); ++id) {
    if (!is_composite(graph[id].op)) continue;
    graph = expand_composites(graph, [](ir::Id) { return true; }).graph;
    id = -1;
  }
  return graph;
}

class CaseReader {
 public:
  explicit CaseReader(const Path& path) : name_(to_utf8(path)), file_(open_gguf(path)) {
    for (const TensorInfo& tensor : file_->tensors()) tensors_[tensor.name] = &tensor;
  }

  Case read() {
    const Metadata& metadata = file_->metadata();
    if (metadata.string("general.architecture") != architecture) {
      fail(Code::bad_file, "{} is no case file: give one that `quern verify` wrote", name_);
    }
    if (const int64_t version = metadata.integer(key("version")).value_or(0); version != case_file_version) {
      fail(Code::unsupported, "{} has case format {} and this quern reads {}: use a newer quern", name_,
           version, case_file_version);
    }
    const auto* bytes = std::get_if<std::vector<uint8_t>>(metadata.find(key("graph")));
    const int64_t runs = metadata.integer(key("run_count")).value_or(0);
    require(bytes != nullptr && runs >= 1 && runs <= most_runs, "its graph or runs");
    seeded_ = {metadata.boolean(key("seeded_weights")).value_or(false),
               metadata.boolean(key("seeded_inputs")).value_or(false)};
    Case test = {.graph = ir::deserialise(*bytes), .data = Data::real};
    require(!test.graph.outputs().empty(), "its outputs");
    for (size_t index = 0; const ir::Id id : test.graph.weights()) {
      const ir::Weight& weight = *test.graph[id].as<ir::Weight>();
      std::vector<int64_t> shape;
      for (const ir::Dim& dim : weight.shape) shape.push_back(dim.constant);
      const int64_t count = test.graph[id].type.elements({});
      test.weights.add(weight.label, *weight.format, shape,
                       tensor(weight_name(index++), *weight.format, count, seeded_.weights));
    }
    const ir::Graph primitives = expanded(test.graph);
    for (int64_t run = 0; run < runs; ++run) test.runs.push_back(read_run(primitives, run));
    return with_seeded_data(std::move(test), seeded_);
  }

 private:
  void require(bool intact, std::string_view what) const {
    if (!intact) fail(Code::bad_file, "{} is damaged, in {}: run `quern verify` again", name_, what);
  }

  // Of the right size, but zeros if seeded.
  std::vector<uint8_t> tensor(const std::string& name, const Format& format, int64_t count, bool seeded) {
    spend(format.bytes_for(count));
    if (seeded || count == 0) return std::vector<uint8_t>(format.bytes_for(count));
    const auto found = tensors_.find(name);
    require(found != tensors_.end() && found->second->format == &format &&
                found->second->bytes() == format.bytes_for(count),
            name);
    const Bytes bytes = file_->read(found->second - file_->tensors().data(), 0, found->second->rows());
    return {bytes.data.begin(), bytes.data.end()};
  }

  // A few bytes can describe a huge graph, and the reference holds doubles.
  void spend(int64_t bytes) {
    if (bytes > room_) fail(Code::out_of_memory, "{} needs more memory than this machine has", name_);
    room_ -= bytes;
  }

  RunData read_run(const ir::Graph& graph, size_t run) {
    RunData data = {.sizes = file_->metadata().integers(sizes_key(run)).value_or(std::vector<int64_t>())};
    const auto in_range = [](int64_t size) { return size >= 0 && size <= ir::largest_symbol; };
    require(data.sizes.size() == graph.symbols().size() && std::ranges::all_of(data.sizes, in_range),
            sizes_key(run));
    for (ir::Id id = 0; id < graph.size(); ++id) {
      require(graph[id].type.elements(data.sizes) >= 0, sizes_key(run));
      if (graph[id].type.dense() && !graph[id].operands.empty())
        spend(2 * graph[id].type.elements(data.sizes));
    }
    for (const ir::Id id : graph.inputs()) {
      const std::string name = input_name(run, data.inputs.size());
      const int64_t count = graph[id].type.elements(data.sizes);
      Array& input = data.inputs.emplace_back();
      if (graph[id].type.kind == ir::Kind::indices) {
        const auto* indices = std::get_if<std::vector<int32_t>>(file_->metadata().find(key(name)));
        require(indices != nullptr && std::ssize(*indices) == count, name);
        input.indices = *indices;
      } else if (const std::vector<uint8_t> bytes = tensor(name, format::f32, count, seeded_.inputs);
                 count > 0) {
        input.floats.resize(count);
        std::memcpy(input.floats.data(), bytes.data(), bytes.size());
      }
    }
    return data;
  }

  std::string name_;
  std::shared_ptr<const TensorSource> file_;
  std::map<std::string, const TensorInfo*> tensors_;
  Seeded seeded_;
  int64_t room_ = memory_limit() / 8;
};

}  // namespace

Case with_seeded_data(Case test, Seeded seeded) {
  Random weights(1);
  for (size_t index = 0; seeded.weights && index < test.weights.infos.size(); ++index) {
    const TensorInfo& info = test.weights.infos[index];
    test.weights.contents[index] = weights.weights(*info.format, info.rows() * info.columns());
  }
  Random inputs(2);
  for (size_t run = 0; seeded.inputs && run < test.runs.size(); ++run) {
    for (Array& input : test.runs[run].inputs)
      input.floats = inputs.exact_floats(std::ssize(input.floats), 2);
  }
  return test;
}

void write_case(const Case& test, Seeded seeded, const std::string& note, const Path& path) {
  MemoryTensors file;
  file.settings.set("general.architecture", std::string(architecture));
  file.settings.set("general.description", note);
  file.settings.set(key("version"), case_file_version);
  file.settings.set(key("graph"), serialise(test.graph));
  file.settings.set(key("seeded_weights"), seeded.weights);
  file.settings.set(key("seeded_inputs"), seeded.inputs);
  file.settings.set(key("run_count"), static_cast<uint32_t>(test.runs.size()));
  for (size_t index = 0; !seeded.weights && index < test.weights.infos.size(); ++index) {
    const TensorInfo& info = test.weights.infos[index];
    file.add(weight_name(index), *info.format, {info.rows(), info.columns()}, test.weights.contents[index]);
  }
  for (size_t run = 0; run < test.runs.size(); ++run) {
    file.settings.set(sizes_key(run), test.runs[run].sizes);
    for (size_t index = 0; const Array& input : test.runs[run].inputs) {
      const std::string name = input_name(run, index);
      if (test.graph[test.graph.inputs()[index++]].type.kind == ir::Kind::indices) {
        file.settings.set(key(name), input.indices);
      } else if (!seeded.inputs && input.size() > 0) {
        const auto* bytes = static_cast<const uint8_t*>(input.data());
        file.add(name, format::f32, {std::ssize(input)}, {bytes, bytes + 4 * input.size()});
      }
    }
  }
  write_gguf(file, path, 1, {});
}

Case read_case(const Path& path) { return CaseReader(path).read(); }

}  // namespace quern
