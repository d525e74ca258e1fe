// What happens to a convolution's sums: the bias, the activation, the residual, and the store.
#pragma once

#include "cpu/kernels/functions.h"

namespace mezzotint::ISA {

// For the output channels [first_column, first_column + columns).
class Epilogue {
 public:
  Epilogue(const Convolution& op, int64_t first_column, int64_t columns)
      : out_(op.out),
        residual_(op.residual),
        activation_(op.activation),
        first_column_(first_column),
        columns_(columns) {
    if (op.bias.data) std::memcpy(bias_, op.bias.data + first_column, columns * sizeof(float));
  }

  void prefetch(int64_t pixel) const {
    Pixel(out_, pixel, first_column_).prefetch(columns_);
    if (residual_.data) Pixel(residual_, pixel, first_column_).prefetch(columns_);
  }

  // Finishes `count` pixels in a row, whose sums lie `step` vectors apart.
  void finish(int64_t first_pixel, int64_t count, const Floats* sums, int64_t step) const {
    const bool has_residual = residual_.data;
    const Activation activation = activation_;
    const int64_t columns = columns_;
    for (int64_t pixel = first_pixel; pixel < first_pixel + count; ++pixel, sums += step) {
      const Pixel out(out_, pixel, first_column_);
      const Pixel residual = has_residual ? Pixel(residual_, pixel, first_column_) : out;
      for_vectors(columns, [&](int64_t i, int lanes) INLINED {
        Floats value = activate(activation, sums[i / kLanes] + bias_[i / kLanes]);
        if (has_residual) value += residual.get(i, lanes);
        out.put(i, value, lanes);
      });
    }
  }

 private:
  const Rows out_, residual_;
  const Activation activation_;
  const int64_t first_column_, columns_;
  Floats bias_[kTileVectors] = {};
};

}  // namespace mezzotint::ISA
