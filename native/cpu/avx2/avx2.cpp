// Kernels for AVX2 with FMA.
#define ISA avx2

#include "cpu/avx2/half.h"

namespace mezzotint::ISA {

constexpr int kLanes = 8, kTileRows = 6, kTileVectors = 2;
typedef float Floats __attribute__((vector_size(32)));
typedef int32_t Ints __attribute__((vector_size(32)));

inline Floats splat(float x) { return _mm256_set1_ps(x); }
inline Ints splat(int32_t x) { return Ints(_mm256_set1_epi32(x)); }
inline Floats multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }

inline int32_t largest_lane(Ints x) {
  __m128i m = _mm256_castsi256_si128(__m256i(x));
  m = _mm_max_epi32(m, _mm256_extracti128_si256(__m256i(x), 1));
  m = _mm_max_epi32(m, _mm_shuffle_epi32(m, 0x4e));
  return _mm_cvtsi128_si32(_mm_max_epi32(m, _mm_shuffle_epi32(m, 0xb1)));
}

inline float sum_of_lanes(Floats x) {
  const __m128 sum = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
  return (sum[0] + sum[2]) + (sum[1] + sum[3]);
}

inline void transpose(Ints (&rows)[kLanes]) {
  __m256i pairs[8], quads[8];
  for (int i = 0; i < 8; i += 2) {
    pairs[i] = _mm256_unpacklo_epi32(__m256i(rows[i]), __m256i(rows[i + 1]));
    pairs[i + 1] = _mm256_unpackhi_epi32(__m256i(rows[i]), __m256i(rows[i + 1]));
  }
  for (int i = 0; i < 8; i += 2) {
    const int first = i / 4 * 4 + i % 4 / 2;
    quads[i] = _mm256_unpacklo_epi64(pairs[first], pairs[first + 2]);
    quads[i + 1] = _mm256_unpackhi_epi64(pairs[first], pairs[first + 2]);
  }
  for (int i = 0; i < 4; ++i) {
    rows[i] = Ints(_mm256_permute2x128_si256(quads[i], quads[i + 4], 0x20));
    rows[i + 4] = Ints(_mm256_permute2x128_si256(quads[i], quads[i + 4], 0x31));
  }
}

inline Floats load_halves(const uint8_t* from) {
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
}

// Quants are widened to 16 bits. vpmaddubsw would saturate on full-range bytes, and the sign
// shuffling that avoids this takes as many instructions as the wider product does.
using Quant = int16_t;
constexpr int kQuantOffset = 0;

inline void store_quants(Quant* to, Ints x) {
  const __m128i low = _mm256_castsi256_si128(__m256i(x));
  const __m128i high = _mm256_extracti128_si256(__m256i(x), 1);
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm_packs_epi32(low, high));
}

// In assembly, or the compiler regroups the additions and spills the tile.
inline Ints dot(Ints sum, Ints a, Ints b) {
  Ints products;
  asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+x"(sum), "=&x"(products) : "x"(a), "x"(b));
  return sum;
}

}  // namespace mezzotint::ISA

#include "cpu/kernels/table.h"
