#include "import/layer.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"

namespace quern {
namespace {

// Calls visit(matrix, its first row, how many) for rows of a stack.
void for_each_matrix(int64_t first, int64_t count, int64_t rows, auto visit) {
  for (int64_t row = first, run = 0; row < first + count; row += run) {
    run = std::min(rows - row % rows, first + count - row);
    visit(row / rows, row % rows, run);
  }
}

// A checkpoint has neighbours in a byte, and GGUF codes that are 16 apart, after the scale.
void join_mxfp4(const uint8_t* codes, uint8_t scale, uint8_t* block) {
  const auto code = [&](int i) { return codes[i / 2] >> i % 2 * 4 & 15; };
  block[0] = scale;
  for (int i = 0; i < 16; ++i) block[1 + i] = static_cast<uint8_t>(code(i) | code(i + 16) << 4);
}

}  // namespace

Layer::Layer(ImportedModel& model, uint32_t index, std::string_view stored_list)
    : Layer(model, fmt::format("blk.{}.", index), fmt::format("{}.{}.", stored_list, index)) {}

const TensorInfo* Layer::find(const std::string& stored, const std::vector<int64_t>& shape) const {
  const TensorInfo* tensor = model_.stored(stored_prefix_ + stored);
  if (tensor != nullptr && (tensor->shape != shape || tensor->format == nullptr)) {
    fail(Code::bad_file,
         "{} is {} [{}], but config.json calls for floats [{}]: check that it belongs to these weights",
         tensor->name, tensor->type_name, fmt::join(tensor->shape, " x "), fmt::join(shape, " x "));
  }
  return tensor;
}

void Layer::add_tensor(const std::string& name, const std::string& stored) const {
  model_.add(prefix_ + name, stored_prefix_ + stored);
}

void Layer::add_with_bias(const std::string& name, const std::string& stored) const {
  // The first BERT checkpoints have other names for a norm's.
  add_tensor(name + ".weight", stored + (has(stored + ".gamma") ? ".gamma" : ".weight"));
  add_tensor(name + ".bias", stored + (has(stored + ".beta") ? ".beta" : ".bias"));
}

void Layer::add_shifted(const std::string& name, const std::string& stored) const {
  if (const TensorInfo* gain = model_.stored(stored_prefix_ + stored + ".weight"))
    add_vector(name + ".weight", stored + ".weight", gain->columns(), std::identity(),
               [](float x) { return x + 1; });
}

void Layer::add_interleaved(const std::string& name, const std::string& stored, const std::string& part,
                            int64_t heads, int64_t size) const {
  model_.add_interleaved(prefix_ + name + "." + part, stored_prefix_ + stored + "." + part, heads, size);
}

void Layer::add_rows(const std::string& name, const std::string& stored,
                     const std::vector<int64_t>& stored_shape, const std::vector<int64_t>& shape,
                     Order order) const {
  const TensorInfo* tensor = find(stored, stored_shape);
  if (tensor == nullptr) return;
  model_.add_filled(
      prefix_ + name, shape, *tensor->format,
      [&model = model_, tensor, order = std::move(order)](int64_t first, int64_t count, uint8_t* rows) {
        for (int64_t row = first, run = 0; row < first + count; row += run) {
          for (run = 1; row + run < first + count && order(row + run) == order(row) + run;) ++run;
          rows = std::ranges::copy(model.stored_rows(*tensor, order(row), run).data, rows).out;
        }
      });
}

void Layer::add_columns(const std::string& name, const std::string& stored, std::vector<int64_t> stored_shape,
                        int64_t count, Order order) const {
  const TensorInfo* tensor = find(stored, stored_shape);
  if (tensor == nullptr) return;
  stored_shape.back() = count;
  const auto fill = [&model = model_, tensor, count, order = std::move(order)](int64_t first, int64_t rows,
                                                                               uint8_t* target) {
    const Bytes source = model.stored_rows(*tensor, first, rows);
    const int64_t word = tensor->format->block_bytes;
    std::vector<int64_t> places(count);
    for (int64_t column = 0; column < count; ++column) places[column] = order(column);
    for (int64_t row = 0; row < rows; ++row) {
      for (const int64_t place : places)
        target = std::copy_n(&source.data[(row * tensor->columns() + place) * word], word, target);
    }
  };
  model_.add_filled(prefix_ + name, stored_shape, *tensor->format, fill);
}

void Layer::add_vector(const std::string& name, const std::string& stored, int64_t length, Order order,
                       float (*change)(float)) const {
  if (find(stored, {length}) == nullptr) return;
  model_.add_derived(prefix_ + name, {length},
                     [&model = model_, whole_name = stored_prefix_ + stored, order = std::move(order),
                      change](int64_t, int64_t) {
                       const std::vector<float> source = model.stored_floats(whole_name, 0, 1);
                       std::vector<float> values(source.size());
                       for (int64_t i = 0; i < std::ssize(values); ++i)
                         values[i] = change != nullptr ? change(source[order(i)]) : source[order(i)];
                       return values;
                     });
}

void Layer::add_stack(const std::string& name, const std::function<std::string(int64_t)>& stored,
                      const std::vector<int64_t>& shape) const {
  std::vector<const TensorInfo*> parts;
  while (std::ssize(parts) < shape[0]) {
    const TensorInfo* part = find(stored(std::ssize(parts)), {shape[1], shape[2]});
    if (part == nullptr) return;
    if (parts.emplace_back(part)->format != parts[0]->format)
      fail(Code::unsupported, "{} is of another type than the first expert: save the model in one type",
           part->name);
  }
  model_.add_filled(
      prefix_ + name, shape, *parts[0]->format,
      [&model = model_, parts](int64_t first, int64_t count, uint8_t* rows) {
        for_each_matrix(first, count, parts[0]->rows(), [&](int64_t expert, int64_t row, int64_t run) {
          rows = std::ranges::copy(model.stored_rows(*parts[expert], row, run).data, rows).out;
        });
      });
}

void Layer::add_spaced_rows(const std::string& name, const std::string& stored,
                            const std::vector<int64_t>& shape, int64_t first, int64_t step) const {
  const int64_t rows = shape[1];
  const int64_t columns = shape[2];
  if (const TensorInfo* tensor = find(stored, {shape[0], columns, step * rows})) {
    const auto fill = [=, &model = model_](int64_t first_row, int64_t count, uint8_t* target) {
      const int64_t word = tensor->format->block_bytes;
      for_each_matrix(first_row, count, rows, [&](int64_t expert, int64_t row, int64_t run) {
        const Bytes matrix = model.stored_rows(*tensor, expert * columns, columns);
        for (int64_t column = 0; column < columns; ++column) {
          for (int64_t i = 0; i < run; ++i)
            std::memcpy(target + (i * columns + column) * word,
                        &matrix.data[((column * rows + row + i) * step + first) * word], word);
        }
        target += run * columns * word;
      });
    };
    return model_.add_filled(prefix_ + name, shape, *tensor->format, fill);
  }
  const int64_t blocks = columns % 32 == 0 ? columns / 32 : -1;
  const TensorInfo* codes = find(stored + "_blocks", {shape[0], step * rows, blocks, 16});
  const TensorInfo* scales = find(stored + "_scales", {shape[0], step * rows, blocks});
  if (codes == nullptr || scales == nullptr || codes->type_name != "U8" || scales->type_name != "U8") return;
  model_.add_filled(
      prefix_ + name, shape, format::mxfp4,
      [=, &model = model_](int64_t first_row, int64_t count, uint8_t* target) {
        const Bytes all_codes = model.stored_rows(*codes, first_row * step * blocks, count * step * blocks);
        const Bytes all_scales = model.stored_rows(*scales, first_row * step, count * step);
        for (int64_t block = 0; block < count * blocks; ++block, target += format::mxfp4.block_bytes) {
          const int64_t place = (block / blocks * step + first) * blocks + block % blocks;
          join_mxfp4(&all_codes.data[16 * place], all_scales.data[place], target);
        }
      });
}

}  // namespace quern
