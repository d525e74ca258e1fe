// Kernels for AVX2 with AVX-VNNI.
#define ISA avx2_vnni
#define ENCODING "%{vex%} "

#include "cpu/avx2/vector.h"

#include "cpu/avx2/vnni.h"

namespace mezzotint::ISA {

inline void store_quants(Quant* to, Ints x) {
  const __m128i shorts = to_shorts(x);
  _mm_storel_epi64(reinterpret_cast<__m128i*>(to),
                   _mm_packus_epi16(shorts & _mm_set1_epi16(255), shorts));
}

}  // namespace mezzotint::ISA

#include "cpu/kernels/table.h"
