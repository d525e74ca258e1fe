// The fast path for one panel of weight rows, compiled once for each instruction set.
//
// A lane of a vector is a weight row. Quants are multiplied as floats, which is exact, since a
// block's sum stays below 2^24.
#pragma once

#include <cstring>

#include "imax/products.h"
#include "imax/vector_floating.h"

namespace mezzotint::imax::ISA {
namespace {

float from_half(const uint8_t* bytes) {
  const uint32_t half = bytes[0] | bytes[1] << 8, size = half & 0x7fff;
  const float value = size >= 0x7c00 ? __builtin_bit_cast(float, size << 13 | 0x7f800000)
                      : size < 0x400 ? size * 0x1p-24f
                                     : __builtin_bit_cast(float, (size << 13) + (112 << 23));
  return half >> 15 ? -value : value;
}

struct Q8_0 {
  static constexpr int kLength = 32, kBytes = 34, kOtherBytes = 34, kOtherQuants = 2;
  static constexpr int kDroppedBits = 5;
  static constexpr float kUnit = 1;

  static float scale(const uint8_t* block) { return from_half(block); }
  static float other_scale(const uint8_t* block) { return from_half(block); }
  static float quant(const uint8_t* block, int i, bool) { return int8_t(block[2 + i]); }
};

struct Q3_K {
  static constexpr int kLength = 256, kBytes = 110, kOtherBytes = 292, kOtherQuants = 4;
  static constexpr int kDroppedBits = 8;
  static constexpr float kUnit = 2;  // quants are multiplied by half their group's scale

  static float scale(const uint8_t* block) { return from_half(block + 108); }
  static float other_scale(const uint8_t* block) {
    float scale;
    std::memcpy(&scale, block, sizeof scale);
    return scale;
  }
  static float quant(const uint8_t* block, int i, bool halves_scales) {
    const int group = i / 16;
    const int scale = (block[96 + group % 8] >> group / 8 * 4 & 15) |
                      (block[104 + group % 4] >> group / 4 * 2 & 3) << 4;
    const int low = block[32 + i / 128 * 32 + i % 32] >> i / 32 % 4 * 2 & 3;
    const int high = block[i % 32] >> i / 32 & 1;
    return 0.5f * ((scale & ~int(halves_scales)) - 32) * (low + 4 * high - 4);
  }
};

template <class Type>
void multiply_rows(const Product& p, int64_t first_row, Floats* quants) {
  constexpr int kLength = Type::kLength, kParts = kPanelRows / LANES;
  Floats* scales = quants + p.blocks * kLength * kParts;
  const int64_t rows = p.rows - first_row < kPanelRows ? p.rows - first_row : kPanelRows;
  for (int64_t b = 0; b < p.blocks; ++b) {
    for (int r = 0; r < kPanelRows; ++r) {
      const int64_t row = first_row + (r < rows ? r : 0);
      const uint8_t* block = p.weights + (row * p.blocks + b) * Type::kBytes;
      scales[b * kParts + r / LANES][r % LANES] = Type::scale(block);
      for (int i = 0; i < kLength; ++i) {
        quants[(b * kLength + i) * kParts + r / LANES][r % LANES] =
            Type::quant(block, i, p.halves_scales);
      }
    }
  }

  for (int64_t vector = 0; vector < p.vectors; ++vector) {
    Floats totals[kParts] = {};
    for (int64_t b = 0; b < p.blocks; ++b) {
      const uint8_t* block = p.activations + (vector * p.blocks + b) * Type::kOtherBytes;
      alignas(64) float other[kLength];
      for (int i = 0; i < kLength; ++i) other[i] = int8_t(block[Type::kOtherQuants + i]);
      asm("" : : "r"(other) : "memory");  // so that each is broadcast from memory, not shuffled out
      const Floats other_scale = Type::other_scale(block) - Floats{};
      for (int part = 0; part < kParts; ++part) {
        const Floats* own = quants + b * kLength * kParts + part;
        Floats sums[4] = {};
#pragma GCC unroll 32
        for (int i = 0; i < kLength; ++i) sums[i % 4] += own[i * kParts] * other[i];
        Floats sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        if (p.floors_sums) {
          // Doubling keeps the halves that there are when scales are exact.
          const Ints floored = __builtin_convertvector(2 * sum, Ints) >> (Type::kDroppedBits + 1);
          sum = __builtin_convertvector(floored, Floats) * float(1 << Type::kDroppedBits);
        }
        const Floats scale = multiply_add(Floats{}, scales[b * kParts + part], other_scale);
        totals[part] = multiply_add(totals[part], sum * Type::kUnit, scale);
      }
    }
    std::memcpy(p.out + vector * p.rows + first_row, totals, rows * sizeof(float));
  }
}

void multiply_panel(const Product& product, int64_t first_row, char* workspace) {
  const auto rows = product.q3_k ? multiply_rows<Q3_K> : multiply_rows<Q8_0>;
  rows(product, first_row, reinterpret_cast<Floats*>(workspace));
}

void multiply_float_panel(const FloatProduct& p, int64_t first_row, char* workspace) {
  constexpr int kParts = kPanelRows / LANES;
  Floats* weights = reinterpret_cast<Floats*>(workspace);
  const int64_t rows = p.rows - first_row < kPanelRows ? p.rows - first_row : kPanelRows;
  for (int r = 0; r < kPanelRows; ++r) {
    const float* row = p.weights + (first_row + (r < rows ? r : 0)) * p.length;
    for (int64_t i = 0; i < p.length; ++i) weights[i * kParts + r / LANES][r % LANES] = row[i];
  }
  for (int64_t vector = 0; vector < p.vectors; ++vector) {
    const float* other = p.activations + vector * p.length;
    Floats totals[kParts] = {};
    for (int part = 0; part < kParts; ++part) {
      for (int64_t first = 0; first < p.length; first += p.chain) {
        Floats sum{};
        for (int64_t i = first; i < first + p.chain; ++i) {
          sum = multiply_add(sum, weights[i * kParts + part], other[i] - Floats{});
        }
        totals[part] = multiply_add(totals[part], sum, 1 - Floats{});
      }
    }
    std::memcpy(p.out + vector * p.rows + first_row, totals, rows * sizeof(float));
  }
}

void multiply_add_each(float* a, const float* b, const float* c, int64_t count) {
  const auto step = [&](int64_t at, size_t lanes) __attribute__((always_inline)) {
    Floats x{}, y{}, z{};
    std::memcpy(&x, a + at, lanes * sizeof(float));
    std::memcpy(&y, b + at, lanes * sizeof(float));
    std::memcpy(&z, c + at, lanes * sizeof(float));
    x = multiply_add(x, y, z);
    std::memcpy(a + at, &x, lanes * sizeof(float));
  };
  int64_t at = 0;
  for (; at + LANES <= count; at += LANES) step(at, LANES);
  if (at < count) step(at, count - at);
}

}  // namespace

const Version kVersion{multiply_panel, multiply_float_panel, multiply_add_each};

}  // namespace mezzotint::imax::ISA
