// A search for the Q3_K block with a small squared error. Each lane searches for one group.
#pragma once

#include "cpu/kernels/functions.h"

namespace mezzotint::ISA {

using GroupColumns = Floats[16];  // value i of kLanes groups

inline Floats inverse_or_zero(Floats x) { return magnitude(x) < 1e-30f ? Floats{} : 1.0f / x; }

inline Floats nearest_quant(Floats scaled) {
  return round_to_even(smaller(splat(3.0f), larger(splat(-4.0f), scaled)));
}

// Quants run from -4 to 3, so the peak belongs near -4. Each trial puts it at another place,
// rounds, and fits the step by least squares; the trial that explains the most energy wins.
inline Floats best_step(const GroupColumns& x) {
  Floats peak{};
  for (Floats value : x) peak = magnitude(value) > magnitude(peak) ? value : peak;
  const Floats unit = inverse_or_zero(peak);
  constexpr float kPeakPlaces[] = {-3.4f, -3.7f, -4.0f, -4.3f, -4.6f, -5.0f, 2.8f, 3.1f, 3.45f};
  Floats step{}, most_explained{};
  for (float place : kPeakPlaces) {
    Floats cross{}, squares{};
    for (Floats value : x) {
      const Floats quant = nearest_quant(value * (unit * place));
      cross += quant * value;
      squares += quant * quant;
    }
    const Floats fitted = cross / larger(squares, splat(1.0f)), explained = fitted * cross;
    step = explained > most_explained ? fitted : step;
    most_explained = larger(explained, most_explained);
  }
  return step;
}

inline void encode_block(const float* values, BlockQ3_K& block) {
  constexpr int kVectors = 16 / kLanes;
  GroupColumns x[kVectors];
  for (int i = 0; i < 256; ++i) x[i / 16 / kLanes][i % 16][i / 16 % kLanes] = values[i];

  Floats steps[kVectors];
  float peak_step = 0;
  for (int v = 0; v < kVectors; ++v) {
    steps[v] = best_step(x[v]);
    for (int lane = 0; lane < kLanes; ++lane) {
      if (__builtin_fabsf(steps[v][lane]) > __builtin_fabsf(peak_step)) peak_step = steps[v][lane];
    }
  }
  block = {};
  block.scale = to_half(peak_step / -32);
  const Floats scale = splat(from_half(block.scale));

  uint8_t quants[256];
  for (int v = 0; v < kVectors; ++v) {
    const Floats wanted = steps[v] * inverse_or_zero(scale);
    const Floats group_scale = round_to_even(smaller(splat(31.0f), larger(splat(-32.0f), wanted)));
    const Floats unit = inverse_or_zero(group_scale * scale);
    for (int i = 0; i < 16; ++i) {
      const Ints quant = to_ints(nearest_quant(x[v][i] * unit)) + 4;
      for (int lane = 0; lane < kLanes; ++lane) {
        quants[(v * kLanes + lane) * 16 + i] = uint8_t(quant[lane]);
      }
    }
    const Ints stored = (to_ints(group_scale) + 32) & 63;
    for (int lane = 0; lane < kLanes; ++lane) {
      const int g = v * kLanes + lane;
      block.group_scales[g % 8] |= (stored[lane] & 15) << (g / 8 * 4);
      block.group_scales[8 + g % 4] |= (stored[lane] >> 4) << (g / 4 * 2);
    }
  }
  _Pragma("GCC unroll 8") for (int run = 0; run < 8; ++run) {
    for (int i = 0; i < 32; ++i) {
      const uint8_t quant = quants[run * 32 + i];
      block.low_bits[run / 4 * 32 + i] |= (quant & 3) << (run % 4 * 2);
      block.high_bits[i] |= (quant >> 2 & 1) << run;
    }
  }
}

}  // namespace mezzotint::ISA
