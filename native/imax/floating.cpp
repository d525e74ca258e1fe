#include "imax/floating.h"

#include <algorithm>
#include <bit>

namespace mezzotint::imax {
namespace {

constexpr uint32_t kInfinity = 0x7f800000, kNan = 0xffc00000, kFraction = 0x7fffff;

struct Number {
  explicit Number(uint32_t bits)
      : negative(bits >> 31),
        exponent(bits >> 23 & 255),
        significand((bits & kFraction) | uint32_t(exponent != 0) << 23) {}

  bool zero() const { return significand == 0; }
  bool infinite() const { return exponent == 255 && !(significand & kFraction); }
  bool nan() const { return exponent == 255 && (significand & kFraction); }

  bool negative;
  int exponent;
  uint32_t significand;
};

struct CarrySave {
  uint32_t sum, carry;
};

// Bits 47 to 22 of the two terms that a radix-4 Booth multiplier's adder tree leaves.
CarrySave booth_product(uint32_t b, uint32_t c) {
  constexpr uint64_t kMultiples[8] = {0, 1, 1, 2, 2, 1, 1, 0};
  uint64_t terms[13], below = 0;
  for (int i = 0; i < 13; ++i) {
    const uint32_t digit = (c << 1) >> 2 * i & 7;
    const uint64_t negative = digit >> 2;
    const uint64_t body = (kMultiples[digit] * b ^ -negative) & 0x1ffffff;
    // These bits stand in for the sign extension of all the terms.
    const uint64_t prefix = i == 12 ? 0 : (i == 0 ? 4 : i == 11 ? 1 : 3) - negative;
    terms[i] = (body | prefix << 25) << 2 * i | below;
    below = negative << 2 * i;
  }
  for (int count = 13; count > 2;) {
    int kept = 0, next = 0;
    for (; next + 3 <= count; next += 3) {
      const uint64_t x = terms[next], y = terms[next + 1], z = terms[next + 2];
      terms[kept++] = x ^ y ^ z;
      terms[kept++] = ((x & y) | (y & z) | (z & x)) << 1;
    }
    while (next < count) terms[kept++] = terms[next++];
    count = kept;
  }
  return {uint32_t(terms[0] >> 22) & 0x3ffffff, uint32_t(terms[1] >> 22) & 0x3ffffff};
}

}  // namespace

uint32_t multiply_add(uint32_t a_bits, uint32_t b_bits, uint32_t c_bits) {
  const Number a(a_bits), b(b_bits), c(c_bits);
  const bool product_negative = b.negative != c.negative, product_zero = b.zero() || c.zero();
  const bool product_infinite = b.infinite() || c.infinite();
  if (a.nan() || b.nan() || c.nan()) return kNan;
  if (product_infinite) {
    const bool cancels = a.infinite() && a.negative != product_negative;
    return product_zero || cancels ? kNan : uint32_t(product_negative) << 31 | kInfinity;
  }
  if (a.infinite()) return a_bits;

  const CarrySave product =
      product_zero ? CarrySave{} : booth_product(b.significand, c.significand);
  const int product_exponent = std::max(b.exponent + c.exponent - 127, 0);
  const int addend_exponent = std::max(a.exponent - 1, 0);
  const int exponent = std::max(product_exponent, addend_exponent);
  const auto aligned = [&](uint32_t x, int from) {
    return int32_t(x >> std::min(exponent - from, 26));
  };
  const int32_t addend = aligned(a.significand << (a.exponent ? 2 : 1), addend_exponent);
  const int32_t terms =
      aligned(product.sum, product_exponent) + aligned(product.carry, product_exponent);
  const int32_t total = (a.negative ? -addend : addend) + (product_negative ? -terms : terms);
  if (total == 0) return 0;

  const uint32_t sign = uint32_t(total < 0) << 31, magnitude = total < 0 ? -total : total;
  const int length = std::bit_width(magnitude), result_exponent = exponent + length - 25;
  if (result_exponent >= 255) return sign | kInfinity;
  if (result_exponent <= 0) return sign | (magnitude << exponent >> 1 & kFraction);
  return sign | result_exponent << 23 | (magnitude << (32 - length) >> 8 & kFraction);
}

}  // namespace mezzotint::imax
