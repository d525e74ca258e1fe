// A float holds the product of two halves exactly, and has enough bits that rounding a sum to
// float and then to half is the same as rounding it once. This shares no code with half.h.
#include "matmul.h"

#include <algorithm>
#include <bit>
#include <future>
#include <vector>

namespace zynq {
namespace {

constexpr size_t kRows = 4;
constexpr int32_t kSmallest = 0x38800000, kLargest = 0x477FE000;  // 2^-14 and 65504, as floats
constexpr int32_t kRebias = 112 << 10, kOverflow = 0x7C00;

[[gnu::always_inline]] inline float widen(uint32_t half) {
  const uint32_t size = half & 0x7FFF, bits = (half & 0x8000) << 16 | (size + kRebias) << 13;
  return std::bit_cast<float>(size < 0x400 ? 0 : size >= kOverflow ? 0x7F800000 : bits);
}

[[gnu::always_inline]] inline uint16_t narrow(float exact) {
  const uint32_t bits = std::bit_cast<uint32_t>(exact), size = (bits & 0x7FFFFFFF) >> 13;
  return size ? (bits >> 16 & 0x8000) | (size - kRebias) : 0;
}

template <size_t kWidth>
struct Vectors {
  typedef float Floats __attribute__((vector_size(4 * kWidth)));
  typedef int32_t Ints __attribute__((vector_size(4 * kWidth)));
};

template <size_t kWidth>
struct Lanes {
  using Floats = typename Vectors<kWidth>::Floats;
  using Ints = typename Vectors<kWidth>::Ints;

  // Veltkamp's splitting leaves 11 bits, to nearest even. An overflow sets the sign of `faults`.
  [[gnu::always_inline]] static void round(Floats& x, Ints& faults) {
    const Floats scaled = x * 8193.0f;
    const Ints bits = (Ints)(scaled - (scaled - x)), size = bits & 0x7FFFFFFF;
    faults |= kLargest - size;
    x = (Floats)(bits & ((kSmallest - 1 - size) >> 31));
  }

  [[gnu::always_inline]] static void multiply(const Matmul& job, size_t first, size_t end) {
    const size_t rows = (end - first + kRows - 1) / kRows * kRows, depth = job.k;
    std::vector<float> weights(rows * depth), panel(kWidth * depth);
    for (size_t block = 0; block < rows; block += kRows) {
      for (size_t k = 0; k < depth; k++) {
        for (size_t r = 0; r < kRows; r++) {
          const size_t m = std::min(first + block + r, end - 1);
          weights[block * depth + k * kRows + r] =
              widen(job.weight[job.transposed ? k * job.m + m : m * depth + k]);
        }
      }
    }
    for (size_t n = 0; n < job.n; n += kWidth) {
      const size_t count = std::min(kWidth, job.n - n);
      for (size_t k = 0; k < depth; k++) {
        uint16_t halves[kWidth] = {};
        if (count == kWidth) {
          std::copy_n(job.columns + k * job.n + n, kWidth, halves);
        } else {
          std::copy_n(job.columns + k * job.n + n, count, halves);
        }
        for (size_t j = 0; j < kWidth; j++) panel[k * kWidth + j] = widen(halves[j]);
      }
      for (size_t block = 0; block < rows; block += kRows) {
        Floats sums[kRows];
        Ints faults[kRows] = {};
        for (size_t r = 0; r < kRows; r++) {
          sums[r] = Floats{} + widen(job.bias[std::min(first + block + r, end - 1)]);
        }
        for (size_t k = 0; k < depth; k++) {
          Floats x;
          __builtin_memcpy(&x, &panel[k * kWidth], sizeof x);
#pragma GCC unroll 4
          for (size_t r = 0; r < kRows; r++) {
            Floats product = x * weights[block * depth + k * kRows + r];
            round(product, faults[r]);
            sums[r] += product;
            round(sums[r], faults[r]);
          }
        }
        for (size_t r = 0; r < kRows && first + block + r < end; r++) {
          uint16_t* out = job.out + (first + block + r) * job.n + n;
          for (size_t j = 0; j < count; j++) {
            out[j] = faults[r][j] < 0 ? kOverflow : narrow(sums[r][j]);
          }
        }
      }
    }
  }
};

using Rows = void (*)(const Matmul&, size_t, size_t);

void portable(const Matmul& job, size_t first, size_t end) { Lanes<4>::multiply(job, first, end); }

#ifdef __x86_64__
[[gnu::target("avx2")]] void avx2(const Matmul& job, size_t first, size_t end) {
  Lanes<8>::multiply(job, first, end);
}

[[gnu::target("avx512f,avx512bw")]] void avx512(const Matmul& job, size_t first, size_t end) {
  Lanes<16>::multiply(job, first, end);
}
#endif

Rows choose([[maybe_unused]] std::string_view instruction_set) {
#ifdef __x86_64__
  if (instruction_set.starts_with("avx512")) return avx512;
  if (instruction_set.starts_with("avx")) return avx2;
#endif
  return portable;
}

}  // namespace

void multiply(const Matmul& job, std::string_view instruction_set, size_t threads) {
  const Rows rows = choose(instruction_set);
  const size_t share = std::max<size_t>(32, (job.m + threads - 1) / threads);
  std::vector<std::future<void>> others;
  for (size_t first = share; first < job.m; first += share) {
    others.push_back(std::async(rows, job, first, std::min(job.m, first + share)));
  }
  rows(job, 0, std::min(job.m, share));
  for (auto& other : others) other.get();
}

}  // namespace zynq
