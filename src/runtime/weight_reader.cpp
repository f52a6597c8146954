#include "runtime/weight_reader.h"

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "base/numbers.h"

namespace quern {

WeightReader::WeightReader(const ir::Node& node, const TensorSource& source, size_t tensor)
    : weight_(node.as<ir::Weight>()),
      source_(&source),
      tensor_(tensor),
      rows_(node.type.rows({})),
      columns_(node.type.columns()) {}

bool WeightReader::in_order() const {
  const ir::WeightView& view = weight_->view;
  int64_t dense = 1;
  for (size_t axis = view.extents.size(); !view.whole() && axis-- > 0; dense *= view.extents[axis]) {
    if (view.extents[axis] > 1 && view.strides[axis] != dense) return false;
  }
  return true;
}

bool WeightReader::mapped() const { return in_order() && source_->read(tensor_, 0, 1).mapped; }

int64_t WeightReader::stored_place(int64_t element) const {
  const ir::WeightView& view = weight_->view;
  if (view.whole()) return element;
  int64_t place = view.offset;
  for (size_t axis = view.extents.size(); axis-- > 0; element /= view.extents[axis]) {
    place += element % view.extents[axis] * view.strides[axis];
  }
  return place;
}

// A range of the stored tensor's values, on block boundaries.
Bytes WeightReader::read_stored(int64_t first, int64_t end) const {
  const int64_t columns = source_->tensors()[tensor_].columns();
  Bytes bytes = source_->read(tensor_, first / columns, divide_up(end, columns) - first / columns);
  bytes.data = bytes.data.subspan(weight_->format->bytes_for(first % columns),
                                  weight_->format->bytes_for(end - first));
  return bytes;
}

Bytes WeightReader::read(int64_t first_row, int64_t row_count) const {
  const int64_t first = first_row * columns_;
  const int64_t end = first + row_count * columns_;
  if (in_order()) return read_stored(stored_place(first), stored_place(first) + end - first);

  const ir::WeightView& view = weight_->view;
  const int64_t line = view.extents.back();
  const int64_t stride = view.strides.back();
  const auto for_each_line = [&](auto visit) {
    for (int64_t at = first, count = 0; at < end; at += count) {
      count = std::min(line - at % line, end - at);
      visit(stored_place(at), count);
    }
  };
  int64_t lowest = INT64_MAX;
  int64_t past = 0;
  for_each_line([&](int64_t place, int64_t count) {
    lowest = std::min(lowest, place);
    past = std::max(past, place + (count - 1) * stride + 1);
  });
  const Format& format = *weight_->format;
  const Bytes stored = read_stored(lowest, past);
  std::vector<uint8_t> rows(row_count * row_bytes());
  uint8_t* target = rows.data();
  for_each_line([&](int64_t place, int64_t count) {
    const int64_t run = stride == 1 ? count : 1;
    for (int64_t done = 0; done < count; done += run) {
      target = std::copy_n(&stored.data[format.bytes_for(place + done * stride - lowest)],
                           format.bytes_for(run), target);
    }
  });
  return Bytes::owning(std::move(rows));
}

std::vector<WeightReader> find_weights(const ir::Graph& graph, const TensorSource& source) {
  std::unordered_map<std::string_view, size_t> by_name;
  for (size_t index = 0; index < source.tensors().size(); ++index)
    by_name[source.tensors()[index].name] = index;
  std::vector<WeightReader> readers;
  for (const ir::Id id : graph.weights()) {
    const ir::Weight& weight = *graph[id].as<ir::Weight>();
    const auto found = by_name.find(weight.label);
    const TensorInfo* tensor = found == by_name.end() ? nullptr : &source.tensors()[found->second];
    if (tensor == nullptr || tensor->format != weight.format ||
        !(weight.view.whole() ? ir::Shape(tensor->shape.begin(), tensor->shape.end()) == weight.shape
                              : tensor->shape == weight.view.stored)) {
      fail(Code::bad_file, "the source has no {} tensor for {}", weight.format->name, describe(graph, id));
    }
    readers.emplace_back(graph[id], source, found->second);
  }
  return readers;
}

}  // namespace quern
