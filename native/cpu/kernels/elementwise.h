// Reading a Source, alone or combined with a second operand.
#pragma once

#include "cpu/kernels/functions.h"

namespace mezzotint::ISA {

// Writes `count` channels of the pixel at (y, x), from channel `first`.
inline void read_pixel(const Source& source, int64_t y, int64_t x, int64_t first, int64_t count,
                       float* to) {
  const int halve = source.upsampled;
  const float* from = row_of(source.values, (y >> halve) * source.stored_width + (x >> halve));
  const Rows affine = source.affine;
  const Activation activation = source.activation;
  for_vectors(count, [&](int64_t i, int lanes) INLINED {
    Floats value = load(from + first + i, lanes);
    if (affine.data) {
      value = multiply_add(value, load(row_of(affine, 0) + first + i, lanes),
                           load(row_of(affine, 1) + first + i, lanes));
    }
    store(to + i, activate(activation, value), lanes);
  });
}

inline void elementwise(Pool& pool, const Elementwise& op) {
  const int64_t channels = op.out.channels, width = op.source.width;
  for_rows(pool, op.out.rows, channels, [&](int64_t row) {
    float* out = row_of(op.out, row);
    read_pixel(op.source, row / width, row % width, 0, channels, out);
    if (!op.other.data) return;
    const float* other = row_of(op.other, row);
    for_vectors(channels, [&](int64_t i, int lanes) INLINED {
      const Floats a = load(out + i, lanes), b = load(other + i, lanes);
      store(out + i, op.multiply ? a * b : a + b, lanes);
    });
  });
}

}  // namespace mezzotint::ISA
