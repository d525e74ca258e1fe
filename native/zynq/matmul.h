// The fast path of the HLS matmul: the bits of half.h, computed in float vectors.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace zynq {

// out[m][n] = bias[m], then plus weight[m][k] * columns[k][n] for each k in turn. All are FP16.
struct Matmul {
  const uint16_t *weight, *bias, *columns;
  uint16_t* out;
  size_t m, n, k;
  bool transposed;  // whether the weight is stored as [k][m]
};

void multiply(const Matmul& job, std::string_view instruction_set, size_t threads);

}  // namespace zynq
