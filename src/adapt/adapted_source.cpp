#include "adapt/adapted_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>

#include "quant/codec.h"

namespace quern {
namespace {

// These are not read as plain products: a table's rows are looked up, and some routers are folded into
// others.
bool must_merge(const TensorInfo& tensor) {
  return tensor.shape.size() == 1 || tensor.name.ends_with("token_embd.weight") ||
         tensor.name.find(".ffn_gate_inp") != std::string::npos;
}

// Adds the change's row `output` to `row`.
void merge_row(const LowRank& change, int64_t output, std::span<float> row) {
  if (change.rank == 0) return;
  const int64_t outputs = std::ssize(change.up) / change.rank;
  for (int64_t rank = 0; rank < change.rank; ++rank) {
    const float factor = change.up[rank * outputs + output];
    const float* down = &change.down[rank * row.size()];
    // In runs of a fixed length, which compilers make vectors of.
    constexpr size_t run = 8;
    size_t column = 0;
    for (; column + run <= row.size(); column += run) {
      std::array<float, run> sums{};
      for (size_t lane = 0; lane < run; ++lane)
        sums[lane] = row[column + lane] + factor * down[column + lane];
      std::ranges::copy(sums, &row[column]);
    }
    for (; column < row.size(); ++column) row[column] += factor * down[column];
  }
}

class AdaptedSource final : public TensorSource {
 public:
  AdaptedSource(std::shared_ptr<const TensorSource> source, std::shared_ptr<const Changes> changes,
                Merging merge)
      : source_(std::move(source)), changes_(std::move(changes)), merge_(merge) {
    const auto all = source_->tensors();
    const auto has = [&](const char* name) { return std::ranges::count(all, name, &TensorInfo::name) != 0; };
    const auto is_changed = [&](const char* name) {
      return changes_->matrices.contains(name) || changes_->replacements.contains(name);
    };
    // An adapter changes the embeddings and the output apart, even if they were one matrix.
    const bool unties = !has("output.weight") && has("output_norm.weight") &&
                        (is_changed("token_embd.weight") || is_changed("output.weight"));
    for (size_t index = 0; index < all.size(); ++index) {
      add_stored(all[index].name, {source_, index});
      if (unties && all[index].name == "token_embd.weight") add_stored("output.weight", {source_, index});
    }
    for (const auto& [layer, direction] : changes_->directions) {
      add_floats(fmt::format("blk.{}.control", layer), {std::ssize(direction)},
                 [&direction](int64_t, std::span<float> row) { std::ranges::copy(direction, row.begin()); });
    }
  }

  const Metadata& metadata() const override { return source_->metadata(); }
  std::span<const TensorInfo> tensors() const override { return tensors_; }
  Bytes read(size_t index, int64_t first_row, int64_t row_count) const override {
    return readers_[index](first_row, row_count);
  }

 private:
  using Read = std::function<Bytes(int64_t first_row, int64_t row_count)>;
  using MakeRow = std::function<void(int64_t index, std::span<float> zeros)>;

  void add_stored(const std::string& name, SourceTensor stored) {
    if (const auto other = changes_->replacements.find(name); other != changes_->replacements.end())
      stored = other->second;
    TensorInfo info = stored.info();
    info.name = name;
    const auto found = changes_->matrices.find(name);
    if (found != changes_->matrices.end() && (merge_ != Merging::little || must_merge(info)))
      return add_merged(std::move(info), std::move(stored), found->second);
    tensors_.push_back(info);
    readers_.emplace_back(
        [stored](int64_t first, int64_t count) { return stored.source->read(stored.index, first, count); });
    if (found != changes_->matrices.end()) add_factors(info, found->second);
  }

  void add_merged(TensorInfo info, SourceTensor stored, const std::vector<LowRank>& stack) {
    const Format& from = *info.format;
    const Format& to = merge_ == Merging::exactly ? format::f32 : from.quantised() ? format::f16 : from;
    const int64_t outputs = info.rows() / std::ssize(stack), columns = info.columns();
    tensors_.push_back({std::move(info.name), std::move(info.shape), &to, std::string(to.name)});
    readers_.emplace_back([=, &from, &to, &stack, stored = std::move(stored)](int64_t first, int64_t count) {
      const Bytes rows = stored.source->read(stored.index, first, count);
      const size_t from_bytes = from.bytes_for(columns);
      return encoded(to, columns, first, count, [&](int64_t index, std::span<float> row) {
        decode(from, rows.data.subspan((index - first) * from_bytes, from_bytes), row);
        merge_row(stack[index / outputs], index % outputs, row);
      });
    });
  }

  // An expert of a lower rank than others gets zeros.
  void add_factors(const TensorInfo& matrix, const std::vector<LowRank>& stack) {
    const int64_t rank = std::ranges::max_element(stack, {}, &LowRank::rank)->rank;
    const int64_t outputs = matrix.rows() / std::ssize(stack);
    std::vector<int64_t> down_shape = matrix.shape, up_shape = matrix.shape;
    down_shape.end()[-2] = up_shape.back() = rank;
    add_floats(matrix.name + ".lora_a", down_shape, [=, &stack](int64_t index, std::span<float> row) {
      const LowRank& change = stack[index / rank];
      if (index % rank < change.rank)
        std::copy_n(&change.down[index % rank * row.size()], row.size(), row.begin());
    });
    add_floats(matrix.name + ".lora_b", up_shape, [=, &stack](int64_t index, std::span<float> row) {
      const LowRank& change = stack[index / outputs];
      for (int64_t column = 0; column < change.rank; ++column)
        row[column] = change.up[column * outputs + index % outputs];
    });
  }

  void add_floats(std::string name, std::vector<int64_t> shape, MakeRow make) {
    readers_.emplace_back([columns = shape.back(), make = std::move(make)](int64_t first, int64_t count) {
      return encoded(format::f32, columns, first, count, make);
    });
    tensors_.push_back({std::move(name), std::move(shape), &format::f32, "F32"});
  }

  static Bytes encoded(const Format& format, int64_t columns, int64_t first, int64_t count,
                       const MakeRow& make) {
    const size_t row_bytes = format.bytes_for(columns);
    std::vector<uint8_t> bytes(count * row_bytes);
    std::vector<float> row;
    for (int64_t index = 0; index < count; ++index) {
      row.assign(columns, 0);
      make(first + index, row);
      encode(format, row, std::span(bytes).subspan(index * row_bytes, row_bytes));
    }
    return Bytes::owning(std::move(bytes));
  }

  std::shared_ptr<const TensorSource> source_;
  std::shared_ptr<const Changes> changes_;
  Merging merge_;
  std::vector<TensorInfo> tensors_;
  std::vector<Read> readers_;
};

}  // namespace

std::shared_ptr<const TensorSource> adapted(std::shared_ptr<const TensorSource> source,
                                            std::shared_ptr<const Changes> changes, Merging merge) {
  return std::make_shared<AdaptedSource>(std::move(source), std::move(changes), merge);
}

}  // namespace quern
