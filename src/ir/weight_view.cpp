#include "ir/weight_view.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/numbers.h"

namespace quern::ir {
namespace {

using Extents = std::vector<int64_t>;

Extents extents_of(const Shape& shape) {
  Extents extents;
  for (const Dim& dim : shape) extents.push_back(dim.constant);
  return extents;
}

Extents dense_strides(const Extents& extents) {
  Extents strides(extents.size(), 1);
  for (size_t axis = extents.size() - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * extents[axis];
  return strides;
}

// The same values under other extents, unless that would join axes which are not evenly spaced.
std::optional<WeightView> view_as(const Weight& weight, const Extents& extents) {
  const WeightView& view = weight.view;
  if (view.whole()) return WeightView{extents_of(weight.shape), 0, extents, dense_strides(extents)};
  if (view.extents == extents) return view;
  Extents strides(extents.size());
  size_t unused = view.extents.size();
  int64_t run = 1;  // places, `stride` apart, that the new axes have yet to take
  int64_t stride = 1;
  for (size_t axis = extents.size(); axis-- > 0;) {
    while (run % extents[axis] != 0) {
      if (view.extents[--unused] == 1) continue;
      if (run == 1) stride = view.strides[unused];
      if (view.strides[unused] != stride * run) return std::nullopt;
      run *= view.extents[unused];
    }
    strides[axis] = stride;
    stride *= extents[axis];
    run /= extents[axis];
  }
  return WeightView{view.stored, view.offset, extents, strides};
}

// A view whose axes are the weight's own.
WeightView view_by_axes(const Weight& weight) {
  if (std::optional<WeightView> view = view_as(weight, extents_of(weight.shape))) return std::move(*view);
  fail(Code::invalid_argument, "this weight was cut or transposed and then reshaped: reshape it last");
}

// Rows of a reshaped weight can still be cut where its view's outermost axis divides them, as a grouped
// convolution needs.
bool cut_outermost(const Slice& slice, const Weight& weight, Weight& result) {
  const WeightView& view = weight.view;
  if (view.whole() || slice.axis != 0 || slice.step != 1 || weight.shape[0].constant % view.extents[0] != 0)
    return false;
  const int64_t rows = weight.shape[0].constant / view.extents[0];
  if (slice.first % rows != 0 || result.shape[0].constant % rows != 0) return false;
  result.view.offset += slice.first / rows * view.strides[0];
  result.view.extents[0] = result.shape[0].constant / rows;
  return true;
}

// Zero unless each is positive and the product is in range.
int64_t product_of(const Extents& extents) {
  int64_t product = 1;
  for (const int64_t extent : extents)
    product = checked_product(product, std::max<int64_t>(extent, 0)).value_or(0);
  return product <= most_elements ? product : 0;
}

}  // namespace

std::optional<Weight> folded(const Op& op, const Weight& weight) {
  Weight result = weight;
  const std::array in = {Type{Kind::floats, weight.shape}};
  if (const auto* reshape = std::get_if<Reshape>(&op)) {
    result.shape = reshape->infer(in).shape;
    if (weight.view.whole()) result.view = view_by_axes(weight);
  } else if (const auto* slice = std::get_if<Slice>(&op)) {
    result.shape = slice->infer(in).shape;
    if (cut_outermost(*slice, weight, result)) return result;
    result.view = view_by_axes(weight);
    result.view.offset += slice->first * result.view.strides[slice->axis];
    result.view.extents = extents_of(result.shape);
    if (result.view.extents[slice->axis] > 1) result.view.strides[slice->axis] *= slice->step;
  } else if (const auto* transpose = std::get_if<Transpose>(&op)) {
    result.shape = transpose->infer(in).shape;
    const WeightView before = result.view = view_by_axes(weight);
    result.view.extents = extents_of(result.shape);
    std::ranges::transform(transpose->order, result.view.strides.begin(),
                           [&](int64_t axis) { return before.strides[axis]; });
  } else {
    return std::nullopt;
  }
  return result;
}

bool transposes_freely(const Weight& weight, const Shape& shape) {
  return weight.format->block_values == 1 && view_as(weight, extents_of(shape)).has_value();
}

void verify_view(const Weight& weight) {
  const WeightView& view = weight.view;
  const int64_t block = weight.format->block_values;
  bool whole_blocks = weight.shape.back().constant % block == 0;
  if (!view.whole()) {
    const int64_t count = product_of(view.extents);
    int64_t room = product_of(view.stored) - 1;
    bool fits = view.stored.size() <= highest_rank && !view.extents.empty() &&
                view.extents.size() <= highest_rank && view.extents.size() == view.strides.size() &&
                count > 0 && count == product_of(extents_of(weight.shape)) && view.offset >= 0 &&
                view.offset <= room;
    for (size_t axis = 0; fits && axis < view.extents.size(); ++axis) {
      const int64_t stride = view.strides[axis];
      const int64_t reach = checked_product(stride, view.extents[axis] - 1).value_or(INT64_MAX);
      fits = stride > 0 && stride <= most_elements && reach <= room - view.offset;
      if (fits) room -= reach;
      whole_blocks &= block == 1 || (axis + 1 < view.extents.size() ? stride % block == 0 : stride == 1);
    }
    if (!fits) fail(Code::invalid_argument, "the view does not lie inside its tensor");
    whole_blocks &=
        view.offset % block == 0 && view.extents.back() % block == 0 && view.stored.back() % block == 0;
  }
  if (!whole_blocks) {
    fail(Code::invalid_argument,
         "it would cut inside a block of {}, which is {} in blocks of {} along a row: keep those whole, or "
         "store "
         "this weight as F16",
         weight.label, weight.format->name, block);
  }
}

}  // namespace quern::ir
