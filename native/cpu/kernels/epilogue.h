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
    const auto run = [&](int64_t columns, Activation activation, bool narrow, bool has_residual,
                         bool narrow_residual) INLINED {
      Rows out_rows = out_, residual_rows = residual_;
      out_rows.narrow = narrow, residual_rows.narrow = narrow_residual;
      const int64_t first_column = first_column_;
      for (int64_t pixel = first_pixel; pixel < first_pixel + count; ++pixel, sums += step) {
        const Pixel out(out_rows, pixel, first_column);
        const Pixel residual = has_residual ? Pixel(residual_rows, pixel, first_column) : out;
        for_vectors(columns, [&](int64_t i, int lanes) INLINED {
          Floats value = activate(activation, sums[i / kLanes] + bias_[i / kLanes]);
          if (has_residual) value += residual.get(i, lanes);
          out.put(i, value, lanes);
        });
      }
    };
    // The usual cases each get a loop with no branch in it.
    const auto run_whole = [&](bool narrow) INLINED {
      residual_.data ? run(kPanelWidth, Activation::none, narrow, true, narrow)
                     : run(kPanelWidth, Activation::none, narrow, false, narrow);
    };
    const bool mixed = residual_.data && residual_.narrow != out_.narrow;
    if (columns_ < kPanelWidth || activation_ != Activation::none || mixed) {
      return run(columns_, activation_, out_.narrow, residual_.data, residual_.narrow);
    }
    out_.narrow ? run_whole(true) : run_whole(false);
  }

 private:
  const Rows out_, residual_;
  const Activation activation_;
  const int64_t first_column_, columns_;
  Floats bias_[kTileVectors] = {};
};

}  // namespace mezzotint::ISA
