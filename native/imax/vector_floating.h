// The truncating multiply-add on vectors of LANES numbers. It shares no code with the simulator's.
#pragma once

#include <cstdint>

namespace mezzotint::imax::ISA {

typedef uint32_t Bits __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));
typedef float Floats __attribute__((vector_size(4 * LANES)));

inline Ints larger(Ints a, Ints b) { return a > b ? a : b; }
inline Ints smaller(Ints a, Ints b) { return a < b ? a : b; }

[[gnu::always_inline]] inline void compress(Bits x, Bits y, Bits z, Bits& sum, Bits& carry) {
  sum = x ^ y ^ z;
  carry = ((x & y) | (z & (x | y))) << 1;
}

// The multiplier's tree is five adders deep, and each passes a carry up by one bit. So bits 47 to
// 22 of its result depend on no bit below 17, and bits 47 to 16 of every term fit a 32-bit lane.
[[gnu::always_inline]] inline void booth_product(Bits b, Bits c, Bits& sum, Bits& carry) {
  Bits t[13], below{};
#pragma GCC unroll 13
  for (int i = 0; i < 13; ++i) {
    const Bits negative = Bits(Ints(c << (30 - 2 * i)) >> 31);
    const Bits size = ((c << 1 >> 2 * i) ^ negative) & 3;  // 0, 1 or 2, 3 for 0, b, 2b
    const Bits multiple = size == 3 ? b + b : size == 0 ? Bits{} : b;
    const Bits prefix = i == 12 ? Bits{} : negative + (i == 0 ? 4u : i == 11 ? 1u : 3u);
    const Bits term = ((multiple ^ negative) & 0x1ffffff) | prefix << 25;
    t[i] = (i < 8 ? term >> (16 - 2 * i) : term << (2 * i - 16)) | below;
    if (i >= 8) below = negative & 1u << (2 * i - 16);
  }
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i)
    compress(t[3 * i], t[3 * i + 1], t[3 * i + 2], t[2 * i], t[2 * i + 1]);
  compress(t[0], t[1], t[2], t[0], t[1]);
  compress(t[3], t[4], t[5], t[2], t[3]);
  compress(t[6], t[7], t[12], t[4], t[5]);
  compress(t[0], t[1], t[2], t[0], t[1]);
  compress(t[3], t[4], t[5], t[2], t[3]);
  compress(t[0], t[1], t[2], t[0], t[1]);
  compress(t[0], t[1], t[3], sum, carry);
  sum >>= 6;
  carry >>= 6;
}

[[gnu::always_inline]] inline Floats multiply_add(Floats a, Floats b, Floats c) {
  const auto exponent_of = [](Floats x) { return Ints(Bits(x) >> 23 & 255); };
  const auto significand_of = [&](Floats x) {
    return (Bits(x) & 0x7fffff) | Bits(smaller(exponent_of(x), Ints{} + 1)) << 23;
  };
  const Ints ea = exponent_of(a), eb = exponent_of(b), ec = exponent_of(c), zero{};
  const Bits mb = significand_of(b), mc = significand_of(c);
  Bits sum, carry;
  booth_product(mb, mc, sum, carry);

  const Ints product_exponent = larger(eb + ec - 127, zero), addend_exponent = larger(ea - 1, zero);
  const Ints exponent = larger(product_exponent, addend_exponent), far = zero + 26;
  const Ints least = smaller(Ints(mb), Ints(mc));
  const Bits product_shift = Bits(least == 0 ? far : smaller(exponent - product_exponent, far));
  const Ints terms = Ints((sum >> product_shift) + (carry >> product_shift));
  const Bits widened = significand_of(a) << Bits(smaller(ea, zero + 1) + 1);
  const Ints addend = Ints(widened >> Bits(smaller(exponent - addend_exponent, far)));
  const Ints product_sign = Ints(b) ^ Ints(c);
  const Ints total = (Ints(a) < 0 ? -addend : addend) + (product_sign < 0 ? -terms : terms);

  const Ints magnitude = total < 0 ? -total : total;
  // With no two adjacent ones, converting cannot round up to the next power of two.
  const Floats spaced = __builtin_convertvector(magnitude & ~(magnitude >> 1), Floats);
  const Ints length = larger(exponent_of(spaced) - 126, zero + 1), e = exponent + length - 25;
  const Bits normal = Bits(e) << 23 | (Bits(magnitude) << Bits(32 - length) >> 8 & 0x7fffff);
  const Bits subnormal = Bits(magnitude) << Bits(exponent & 31) >> 1 & 0x7fffff;
  const Bits size = e >= 255 ? Bits{} + 0x7f800000 : e <= 0 ? subnormal : normal;
  const Bits finite = total == 0 ? Bits{} : size | (Bits(total) & 0x80000000);

  // Infinities and NaNs follow IEEE, except that a finite product never overflows.
  const Floats special = larger(eb, ec) == 255 ? a + b * c : a;
  const Bits canonical = special != special ? Bits{} + 0xffc00000 : Bits(special);
  return Floats(larger(ea, larger(eb, ec)) == 255 ? canonical : finite);
}

}  // namespace mezzotint::imax::ISA
