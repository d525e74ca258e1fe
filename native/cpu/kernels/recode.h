// Changing a tensor's type and tap order, a few rows at a time.
#pragma once

#include "cpu/kernels/decode.h"
#include "cpu/kernels/encode.h"

namespace mezzotint::ISA {

inline float recode(Pool& pool, const Recode& op) {
  const int64_t length = op.channels * op.taps, per_task = divide_up(16384, length);
  const int64_t from_bytes = op.from.size / op.rows, to_bytes = op.to.size / op.rows;
  int32_t largest_bits = 0;
  const auto task = [&](int64_t index, char* workspace) {
    float* decoded = reinterpret_cast<float*>(workspace);
    float* reordered = op.taps > 1 ? decoded + length : decoded;
    int32_t bits = 0;
    for (int64_t row = index * per_task; row < smaller(op.rows, (index + 1) * per_task); ++row) {
      decode(op.from_type, op.from.data + row * from_bytes, length, decoded);
      bits = larger(bits, __builtin_bit_cast(int32_t, largest_magnitude(decoded, length)));
      for (int64_t tap = 0; tap < op.taps && op.taps > 1; ++tap) {
        for (int64_t c = 0; c < op.channels; ++c) {
          reordered[tap * op.channels + c] = decoded[c * op.taps + tap];
        }
      }
      encode(op.to_type, reordered, length, op.to.data + row * to_bytes);
    }
    int32_t seen = 0;
    while (bits > seen && !__atomic_compare_exchange_n(&largest_bits, &seen, bits, false,
                                                       __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
  };
  pool.run(divide_up(op.rows, per_task), 2 * length * sizeof(float), task);
  return __builtin_bit_cast(float, largest_bits);
}

}  // namespace mezzotint::ISA
