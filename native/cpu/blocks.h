// The number types, laid out byte for byte as ggml lays them out.
//
// This header and operations.h are shared by every instruction set, so they define no function
// that could be emitted: the linker might keep the copy with the widest instructions.
#pragma once

#include <cstdint>

namespace mezzotint {

// The values are ggml's type ids.
enum class Type { f32 = 0, f16 = 1, q8_0 = 8, q3_K = 11, q8_K = 15, bf16 = 30 };

// Packed, because a mapped file promises no alignment.
struct [[gnu::packed]] BlockQ8_0 {
  uint16_t scale;  // IEEE half
  int8_t quants[32];
};

// A value is scale * (group scale - 32) * (quant - 4), in 16 groups of 16 values.
struct [[gnu::packed]] BlockQ3_K {
  uint8_t high_bits[32];     // value i: bit i / 32 of byte i % 32
  uint8_t low_bits[64];      // value i: bit pair i / 32 % 4 of byte i / 128 * 32 + i % 32
  uint8_t group_scales[12];  // group g: nibble g / 8 of byte g % 8, under pair g / 4 of 8 + g % 4
  uint16_t scale;            // IEEE half
};

struct [[gnu::packed]] BlockQ8_K {
  float scale;
  int8_t quants[256];
  int16_t group_sums[16];
};

struct BlockSize {
  int64_t length, bytes;
};

// Throws std::invalid_argument for an unknown type.
BlockSize block_size(Type type);

// The bytes that `length` values take; `length` is a whole number of blocks.
int64_t size_bytes(Type type, int64_t length);

}  // namespace mezzotint
