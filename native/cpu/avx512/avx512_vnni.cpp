// Kernels for AVX-512 with VNNI.
#define ISA avx512_vnni
#define ENCODING ""

#include "cpu/avx512/vector.h"

#include "cpu/avx2/vnni.h"

namespace mezzotint::ISA {

inline void store_quants(Quant* to, Ints x) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm512_cvtepi32_epi8(__m512i(x)));
}

}  // namespace mezzotint::ISA

#include "cpu/kernels/table.h"
