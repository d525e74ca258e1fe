// The microkernels. A tile is kTileRows rows of activations against a panel of Vectors * kLanes
// columns. Each sum takes its terms in order of depth, so no tiling can change it.
#pragma once

#include "cpu/kernels/lanes.h"

// Tiles live in registers only if these loops are unrolled, at any optimisation level.
#define UNROLLED _Pragma("GCC unroll 8")

namespace mezzotint::ISA {

constexpr int kQuantsPerLane = sizeof(int32_t) / sizeof(Quant);

// sums[r] = (sums[r] if Continue) + the sum over k of rows[r][k * step] * panel[k].
template <int Vectors, bool Continue>
[[gnu::noinline]] void float_tile(const float* const (&rows)[kTileRows], int64_t step,
                                  int64_t depth, const Floats* panel, Floats* sums) {
  Floats tile[kTileRows][Vectors];
  UNROLLED for (int r = 0; r < kTileRows; ++r) {
    UNROLLED for (int v = 0; v < Vectors; ++v) {
      tile[r][v] = Continue ? sums[r * Vectors + v] : Floats{};
    }
  }
  int64_t at = 0;
  do {
    UNROLLED for (int r = 0; r < kTileRows; ++r) {
      const Floats a = splat(rows[r][at]);
      UNROLLED for (int v = 0; v < Vectors; ++v) {
        tile[r][v] = multiply_add(a, panel[v], tile[r][v]);
      }
    }
    at += step;
    panel += Vectors;
  } while (--depth);
  UNROLLED for (int r = 0; r < kTileRows; ++r) {
    UNROLLED for (int v = 0; v < Vectors; ++v) sums[r * Vectors + v] = tile[r][v];
  }
}

// Weights of one panel, each array indexed by [depth][vector].
struct QuantPanel {
  const Ints* quants;       // kQuantsPerLane consecutive weights in each lane
  const Floats* scales;     // one for each block
  const Ints* corrections;  // one for each block: minus the product of the weights and the offset
};

// sums[r] += the sum over blocks of (exact integer dot product) * (scale * scale), as in ggml.
// The integer sums fill the registers, so the float sums stay in the first-level cache.
template <int Vectors, int BlockLength>
[[gnu::noinline]] void quant_tile(const Quant* const (&rows)[kTileRows],
                                  const float* const (&row_scales)[kTileRows], int64_t blocks,
                                  QuantPanel panel, Floats* sums) {
  int64_t at = 0;
  for (int64_t block = 0; block < blocks; ++block) {
    Ints tile[kTileRows][Vectors];
    UNROLLED for (int r = 0; r < kTileRows; ++r) {
      UNROLLED for (int v = 0; v < Vectors; ++v) {
        tile[r][v] = kQuantOffset ? panel.corrections[block * Vectors + v] : Ints{};
      }
    }
    UNROLLED for (int k = 0; k < BlockLength / kQuantsPerLane; ++k) {
      UNROLLED for (int r = 0; r < kTileRows; ++r) {
        int32_t word;
        std::memcpy(&word, rows[r] + at, sizeof word);
        const Ints a = splat(word);
        UNROLLED for (int v = 0; v < Vectors; ++v) tile[r][v] = dot(tile[r][v], a, panel.quants[v]);
      }
      at += kQuantsPerLane;
      panel.quants += Vectors;
    }
    UNROLLED for (int r = 0; r < kTileRows; ++r) {
      const Floats row_scale = splat(row_scales[r][block]);
      UNROLLED for (int v = 0; v < Vectors; ++v) {
        Floats& sum = sums[r * Vectors + v];
        sum = multiply_add(__builtin_convertvector(tile[r][v], Floats),
                           row_scale * panel.scales[block * Vectors + v], sum);
      }
    }
    asm("" ::: "memory");  // or the compiler copies the sums to the stack and back
  }
}

}  // namespace mezzotint::ISA
