#pragma once

#include <nanobind/ndarray.h>

#include <memory>
#include <span>

#include "python/interpreter.h"

namespace quern::python {

// Floats that are filled without the GIL, and then become a numpy array with no copy.
class Matrix {
 public:
  using Array = nb::ndarray<nb::numpy, float>;

  Matrix(size_t rows, size_t columns)
      : rows_(rows), columns_(columns), values_(std::make_unique_for_overwrite<float[]>(rows * columns)) {}

  std::span<float> values() const { return {values_.get(), rows_ * columns_}; }

  Array into_array() && {
    const nb::capsule owner(values_.get(),
                            [](void* values) noexcept { delete[] static_cast<float*>(values); });
    return {values_.release(), {rows_, columns_}, owner};
  }

 private:
  size_t rows_;
  size_t columns_;
  std::unique_ptr<float[]> values_;
};

}  // namespace quern::python
