// Kernels for AVX-512 without VNNI, which multiply quants as 16-bit pairs as AVX2 does.
#define ISA avx512

#include "cpu/avx512/vector.h"

namespace mezzotint::ISA {

using Quant = int16_t;
constexpr int kQuantOffset = 0;

inline void store_quants(Quant* to, Ints x) {
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), _mm512_cvtepi32_epi16(__m512i(x)));
}

// In assembly, or the compiler regroups the additions and spills the tile.
inline Ints dot(Ints sum, Ints a, Ints b) {
  Ints products;
  asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sum), "=&v"(products) : "v"(a), "v"(b));
  return sum;
}

}  // namespace mezzotint::ISA

#include "cpu/kernels/table.h"
