// Kernels for AVX-512 with VNNI, which multiplies four bytes a lane.
#define ISA avx512_vnni

#include "cpu/avx512/vector.h"

namespace mezzotint::ISA {

// vpdpbusd takes one operand as unsigned, so activations are stored with 128 added.
using Quant = int8_t;
constexpr int kQuantOffset = 128;

inline void store_quants(Quant* to, Ints x) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm512_cvtepi32_epi8(__m512i(x)));
}

// In assembly, because GCC copies the sum to another register around the intrinsic.
inline Ints dot(Ints sum, Ints a, Ints b) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}

}  // namespace mezzotint::ISA

#include "cpu/kernels/table.h"
