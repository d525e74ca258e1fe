// The fast path: what the kernels compute, bit for bit, with no simulation.
#pragma once

#include <cstdint>
#include <string_view>

#include "cpu/pool.h"

namespace mezzotint::imax {

// out[vector][row] is the dot product of two rows of ggml's blocks: Q8_0 with Q8_0, or Q3_K with
// Q8_K. Switching an approximation off is for measuring what it costs.
struct Product {
  const uint8_t *weights, *activations;
  float* out;
  int64_t rows, vectors, blocks;
  bool q3_k;
  bool floors_sums = true, halves_scales = true;
};

// The same for rows of floats. Each run of `chain` products is summed alone, and joins the total.
struct FloatProduct {
  const float *weights, *activations;
  float* out;
  int64_t rows, vectors, length, chain;
};

// Every instruction set gives the same bits. One that has no version of its own gets the portable.
void multiply(Pool& pool, std::string_view instruction_set, const Product& product);
void multiply(Pool& pool, std::string_view instruction_set, const FloatProduct& product);

// a[i] += b[i] * c[i], as the array truncates it.
void multiply_add_each(std::string_view instruction_set, float* a, const float* b, const float* c,
                       int64_t count);

// A version works on this many weight rows, in a workspace of this size for each of their values.
constexpr int kPanelRows = 16, kWorkspaceBytesPerValue = 8;

struct Version {
  void (*multiply_panel)(const Product&, int64_t first_row, char* workspace);
  void (*multiply_float_panel)(const FloatProduct&, int64_t first_row, char* workspace);
  void (*multiply_add_each)(float* a, const float* b, const float* c, int64_t count);
};

// clang-format off
namespace portable { extern const Version kVersion; }
namespace avx2 { extern const Version kVersion; }
namespace avx512 { extern const Version kVersion; }
// clang-format on

}  // namespace mezzotint::imax
