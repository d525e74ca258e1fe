// The instruction set. The kernel language, the mapper and the simulator all read this one table.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace mezzotint::imax {

// A column chains three stages. Floating point takes all three.
enum class Stage { ex1, ex2, ex3, floating };

// One 32-bit half of a result. In EX2 and EX3, `a` is the result so far and `b` the operand.
using Half = uint32_t (*)(uint32_t a, uint32_t b, uint32_t c, int selector);

struct Instruction {
  const char* name;
  Stage stage;
  int sources;
  Half half;
};

std::span<const Instruction> instructions();

// Throws std::invalid_argument for an unknown name.
const Instruction& instruction_named(std::string_view name);

inline uint64_t apply(Half half, uint64_t a, uint64_t b, uint64_t c = 0, int selector = 0) {
  return uint64_t(half(a >> 32, b >> 32, c >> 32, selector)) << 32 | half(a, b, c, selector);
}

// What may be done to a source before EX1. The digits name halfwords (H) or bytes (B).
enum class Arrangement { H3210, H1010, H3232, B5410, B7632 };

inline uint64_t arrange(uint64_t x, Arrangement arrangement) {
  constexpr uint64_t kBothHalves = 0x100000001;
  switch (arrangement) {
    case Arrangement::H1010:
      return uint32_t(x) * kBothHalves;
    case Arrangement::H3232:
      return (x >> 32) * kBothHalves;
    case Arrangement::B7632:
      x >>= 16;
      [[fallthrough]];
    case Arrangement::B5410:
      return (x & 0xff * kBothHalves) | (x & 0xff00 * kBothHalves) << 8;
    default:
      return x;
  }
}

}  // namespace mezzotint::imax
