// From the block types that no product runs on to floats. blocks.h gives their layouts.
#pragma once

#include "cpu/kernels/lanes.h"

namespace mezzotint::ISA {

template <class Block>
constexpr bool kHasHighBits = requires(Block block) { block.high_bits; };
template <class Block>
constexpr bool kHasOffset = requires(Block block) { block.offset; };

// Q4_0, Q4_1, Q5_0 and Q5_1.
template <class Block>
  requires(sizeof(Block::low_bits) == 16)
void decode_block(const Block& block, float* __restrict to) {
  const float scale = from_half(block.scale);
  float offset = scale * (kHasHighBits<Block> ? -16 : -8);
  if constexpr (kHasOffset<Block>) offset = from_half(block.offset);
  for (int half = 0; half < 2; ++half) {
    for (int i = 0; i < 16; ++i) {
      int quant = block.low_bits[i] >> (4 * half) & 15;
      if constexpr (kHasHighBits<Block>) quant |= (block.high_bits >> (16 * half + i) & 1) << 4;
      to[16 * half + i] = scale * quant + offset;
    }
  }
}

inline void decode_block(const BlockQ2_K& block, float* __restrict to) {
  for (int g = 0; g < 16; ++g) {
    const float step = from_half(block.scale) * (block.groups[g] & 15);
    const float depth = from_half(block.depth) * (block.groups[g] >> 4);
    const uint8_t* bits = block.low_bits + g / 8 * 32 + g % 2 * 16;
    for (int i = 0; i < 16; ++i) to[16 * g + i] = step * (bits[i] >> (g / 2 % 4 * 2) & 3) - depth;
  }
}

// Q4_K and Q5_K. Groups 0 to 3 have a byte for the scale and one for the depth. Each of the others
// has a byte of two low nibbles, and its high bits on top of the bytes of group g - 4.
template <class Block>
  requires(sizeof(Block::groups) == 12)
void decode_block(const Block& block, float* __restrict to) {
  const uint8_t* packed = block.groups;
  for (int g = 0; g < 8; ++g) {
    const int scale = g < 4 ? packed[g] & 63 : (packed[g + 4] & 15) | packed[g - 4] >> 6 << 4;
    const int below = g < 4 ? packed[g + 4] & 63 : packed[g + 4] >> 4 | packed[g] >> 6 << 4;
    const float step = from_half(block.scale) * scale, depth = from_half(block.depth) * below;
    for (int i = 0; i < 32; ++i) {
      int quant = block.low_bits[g / 2 * 32 + i] >> (g % 2 * 4) & 15;
      if constexpr (kHasHighBits<Block>) quant |= (block.high_bits[i] >> g & 1) << 4;
      to[32 * g + i] = step * quant - depth;
    }
  }
}

inline void decode_block(const BlockQ6_K& block, float* __restrict to) {
  for (int g = 0; g < 16; ++g) {
    const float step = from_half(block.scale) * block.group_scales[g];
    const uint8_t* low = block.low_bits + g / 8 * 64 + g % 4 * 16;
    const uint8_t* high = block.high_bits + g / 8 * 32 + g % 2 * 16;
    for (int i = 0; i < 16; ++i) {
      const int quant = (low[i] >> (g / 4 % 2 * 4) & 15) | (high[i] >> (g / 2 % 4 * 2) & 3) << 4;
      to[16 * g + i] = step * (quant - 32);
    }
  }
}

template <class Block, int Length>
void decode_narrow_blocks(const uint8_t* from, int64_t count, float* to) {
  for (int64_t b = 0; b < count / Length; ++b) {
    decode_block(reinterpret_cast<const Block*>(from)[b], to + b * Length);
  }
}

}  // namespace mezzotint::ISA
