// From floats to stored types. Every instruction set writes the same bytes.
#pragma once

#include "cpu/kernels/encode_narrow.h"
#include "cpu/kernels/encode_q3_k.h"
#include "cpu/kernels/functions.h"

namespace mezzotint::ISA {

constexpr int kQuantizeAtOnce = 512;

// Rounds up to kQuantizeAtOnce values as ggml's reference quantizers do, in blocks of 32 to Q8_0 or
// of 256 to Q8_K. It adds `offset` to each quant, and gives the scales as they would be stored.
// The blocks share each pass, since one block's steps all wait on each other.
template <int Length>
[[gnu::always_inline]] inline void quantize(const float* x, int blocks, Quant* quants,
                                            float* scales, int offset) {
  float peaks[kQuantizeAtOnce / Length], inverses[kQuantizeAtOnce / Length];
  for (int b = 0; b < blocks; ++b) peaks[b] = largest_magnitude(x + b * Length, Length);
  for (int b = 0; b < blocks; ++b) {
    // A block too small for its inverse scale to be finite is all zeros.
    const float largest = peaks[b];
    const bool vanishes = largest < 1e-35f;
    inverses[b] = vanishes ? 0 : Length == 32 ? 1 / (largest / 127) : 127 / largest;
    scales[b] = vanishes ? 0 : Length == 32 ? from_half(to_half(largest / 127)) : 1 / inverses[b];
  }
  for (int b = 0; b < blocks; ++b) {
    for (int i = b * Length; i < (b + 1) * Length; i += kLanes) {
      const Floats scaled = load(x + i) * inverses[b];
      const Ints rounded = Length == 32 ? round_half_away(scaled) : to_ints(round_to_even(scaled));
      store_quants(quants + i, rounded + offset);
    }
  }
}

inline void encode_block(const float* x, BlockQ8_0& block) {
  Quant quants[32];
  float scale;
  quantize<32>(x, 1, quants, &scale, 0);
  block.scale = to_half(scale);
  for (int i = 0; i < 32; ++i) block.quants[i] = int8_t(quants[i]);
}

// ggml signs the scale so that the first value of the largest magnitude becomes -127.
inline void encode_block(const float* x, BlockQ8_K& block) {
  Quant quants[256];
  float scale;
  quantize<256>(x, 1, quants, &scale, 0);
  int peak = 0;
  for (int i = 1; i < 256; ++i) {
    if (__builtin_fabsf(x[i]) > __builtin_fabsf(x[peak])) peak = i;
  }
  const int sign = scale != 0 && x[peak] > 0 ? -1 : 1;
  block = {};
  block.scale = sign * scale;
  for (int i = 0; i < 256; ++i) {
    block.quants[i] = int8_t(sign * quants[i]);
    block.group_sums[i / 16] += block.quants[i];
  }
}

template <class Block, int Length>
void encode_blocks(const float* from, int64_t count, uint8_t* to) {
  for (int64_t b = 0; b < count / Length; ++b) {
    encode_block(from + b * Length, reinterpret_cast<Block*>(to)[b]);
  }
}

inline uint16_t to_bfloat(float x) {
  const uint32_t bits = __builtin_bit_cast(uint32_t, x);
  return uint16_t(x != x ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

template <uint16_t Narrow(float)>
void encode_halves(const float* __restrict from, int64_t count, uint8_t* __restrict to) {
  for (int64_t i = 0; i < count; ++i) {
    const uint16_t bits = Narrow(from[i]);
    std::memcpy(to + 2 * i, &bits, sizeof bits);
  }
}

inline void encode(Type type, const float* from, int64_t count, uint8_t* to) {
  switch (type) {
    case Type::f16:
      return encode_halves<to_half>(from, count, to);
    case Type::bf16:
      return encode_halves<to_bfloat>(from, count, to);
    case Type::q8_0:
      return encode_blocks<BlockQ8_0, 32>(from, count, to);
    case Type::q3_K:
      return encode_blocks<BlockQ3_K, 256>(from, count, to);
    case Type::q4_0:
      return encode_blocks<BlockQ4_0, 32>(from, count, to);
    case Type::q4_1:
      return encode_blocks<BlockQ4_1, 32>(from, count, to);
    case Type::q5_0:
      return encode_blocks<BlockQ5_0, 32>(from, count, to);
    case Type::q5_1:
      return encode_blocks<BlockQ5_1, 32>(from, count, to);
    case Type::q2_K:
      return encode_blocks<BlockQ2_K, 256>(from, count, to);
    case Type::q4_K:
      return encode_blocks<BlockQ4_K, 256>(from, count, to);
    case Type::q5_K:
      return encode_blocks<BlockQ5_K, 256>(from, count, to);
    case Type::q6_K:
      return encode_blocks<BlockQ6_K, 256>(from, count, to);
    case Type::q8_K:
      return encode_blocks<BlockQ8_K, 256>(from, count, to);
    case Type::f32:
      std::memcpy(to, from, count * sizeof(float));
  }
}

}  // namespace mezzotint::ISA
