// A matmul in one fixed-point format. Its integers are held in doubles, in which all is exact.
#include <math.h>
#include <stddef.h>

enum { kBlock = 64 };

// out[n][m] = bias[m] + columns[n][k] * weight[k][m], where m is a multiple of kBlock.
// Each product is rounded to the format, and each sum saturates.
void fixed_matmul(const float* weight, const float* bias, const float* columns, float* out,
                  size_t m, size_t n, size_t k, int bits, int fraction_bits) {
  const double step = ldexp(1, -fraction_bits), top = ldexp(1, bits - 1) - 1;
  for (size_t first = 0; first < m; first += kBlock) {
    for (size_t row = 0; row < n; row++) {
      double sums[kBlock];
      for (size_t j = 0; j < kBlock; j++) sums[j] = bias[first + j];
      for (size_t d = 0; d < k; d++) {
        const double x = columns[row * k + d] * step;
        for (size_t j = 0; j < kBlock; j++) {
          sums[j] = fmin(top, fmax(-top - 1, sums[j] + rint(x * weight[d * m + first + j])));
        }
      }
      for (size_t j = 0; j < kBlock; j++) out[row * m + first + j] = sums[j] * step;
    }
  }
}
