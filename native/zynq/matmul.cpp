// A float holds the product of two halves exactly, and has enough bits that rounding a sum to
// float and then to half is the same as rounding it once. This shares no code with half.h.
#include "matmul.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <future>
#include <vector>

namespace zynq {
namespace {

constexpr size_t kRows = 8;
constexpr int32_t kSmallest = 0x38800000, kLargest = 0x477FE000;  // 2^-14 and 65504, as floats
constexpr int32_t kRebias = 112 << 10, kOverflow = 0x7C00;
constexpr float kScale = 0x1p-112f;  // takes the least normal half to the least normal float

// While one lives, this thread's subnormal results are zero, if kWorks.
class FlushToZero {
 public:
  FlushToZero() { write(saved_ | kBit); }
  ~FlushToZero() { write(saved_); }

#if defined(__x86_64__)
  static constexpr uint64_t kBit = 1 << 15;
  static uint64_t read() { return __builtin_ia32_stmxcsr(); }
  static void write(uint64_t mode) { __builtin_ia32_ldmxcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
  static constexpr uint64_t kBit = 1 << 24;
  static uint64_t read() {
    uint64_t mode;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
  static constexpr uint64_t kBit = 0;
  static uint64_t read() { return 0; }
  static void write(uint64_t) {}
#endif
  static constexpr bool kWorks = kBit != 0;

 private:
  const uint64_t saved_ = read();
};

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

  // Veltkamp's splitting leaves 11 bits, to nearest even.
  [[gnu::always_inline]] static void round(Floats& x) {
    const Floats scaled = x * 8193.0f;
    x = scaled - (scaled - x);
  }

  // What is below the least normal half becomes zero. An overflow sets the sign of `faults`.
  [[gnu::always_inline]] static void confine(Floats& x, Ints& faults) {
    const Ints size = (Ints)x & 0x7FFFFFFF;
    faults |= kLargest - size;
    x = (Floats)((Ints)x & ((kSmallest - 1 - size) >> 31));
  }

  // Where no overflow is possible, the sums are held times kScale, so that the processor's own
  // flushing does all of `confine`. A sum below the least normal is exact, so it may flush first.
  template <bool kMayOverflow>
  [[gnu::always_inline]] static void accumulate(const float* weights, const float* panel,
                                                size_t depth, Floats* sums, Ints* faults) {
    for (size_t r = 0; r < kRows && !kMayOverflow; r++) sums[r] *= kScale;
    for (size_t k = 0; k < depth; k++) {
      Floats x;
      __builtin_memcpy(&x, panel + k * kWidth, sizeof x);
#pragma GCC unroll 8
      for (size_t r = 0; r < kRows; r++) {
        Floats product = x * weights[k * kRows + r];
        round(product);
        if constexpr (kMayOverflow) confine(product, faults[r]);
        sums[r] += kMayOverflow ? product : product * kScale;
        round(sums[r]);
        if constexpr (kMayOverflow) confine(sums[r], faults[r]);
      }
    }
    for (size_t r = 0; r < kRows && !kMayOverflow; r++) sums[r] *= 1 / kScale;
  }

  // Widens kWidth columns from the n-th on, and returns the largest size among them.
  [[gnu::always_inline]] static float load_panel(const Matmul& job, size_t n, float* panel) {
    const size_t count = std::min(kWidth, job.n - n);
    uint16_t largest[kWidth] = {};
    for (size_t k = 0; k < job.k; k++) {
      uint16_t halves[kWidth] = {};
      if (count == kWidth) {
        std::copy_n(job.columns + k * job.n + n, kWidth, halves);
      } else {
        std::copy_n(job.columns + k * job.n + n, count, halves);
      }
#pragma GCC unroll 1  // Unrolled first, it would not be vectorised.
      for (size_t j = 0; j < kWidth; j++) {
        panel[k * kWidth + j] = widen(halves[j]);
        largest[j] = std::max<uint16_t>(largest[j], halves[j] & 0x7FFF);
      }
    }
    return widen(*std::max_element(largest, largest + kWidth));
  }

  [[gnu::always_inline]] static void multiply(const Matmul& job, size_t first, size_t end) {
    const size_t rows = (end - first + kRows - 1) / kRows * kRows, depth = job.k;
    std::vector<float> weights(rows * depth), panel(kWidth * depth), norms(rows);
    for (size_t block = 0; block < rows; block += kRows) {
      float norm[kRows] = {};
      for (size_t k = 0; k < depth; k++) {
        uint16_t halves[kRows];
        for (size_t r = 0; r < kRows; r++) {
          const size_t m = std::min(first + block + r, end - 1);
          halves[r] = job.weight[job.transposed ? k * job.m + m : m * depth + k];
        }
#pragma GCC unroll 1
        for (size_t r = 0; r < kRows; r++) {
          norm[r] += std::fabs(weights[block * depth + k * kRows + r] = widen(halves[r]));
        }
      }
      std::copy_n(norm, kRows, &norms[block]);
    }
    for (size_t n = 0; n < job.n; n += kWidth) {
      const float largest = load_panel(job, n, panel.data());
      for (size_t block = 0; block < rows; block += kRows) {
        Floats sums[kRows];
        Ints faults[kRows] = {};
        bool bounded = FlushToZero::kWorks;
        for (size_t r = 0; r < kRows; r++) {
          const float bias = widen(job.bias[std::min(first + block + r, end - 1)]);
          sums[r] = Floats{} + bias;
          // Rounding to nearest moves a sum by at most twice its product. The third is a margin.
          bounded &= std::fabs(bias) + 3 * norms[block + r] * largest <= 65504;
        }
        if (bounded) {
          accumulate<false>(&weights[block * depth], panel.data(), depth, sums, faults);
        } else {
          accumulate<true>(&weights[block * depth], panel.data(), depth, sums, faults);
        }
        for (size_t r = 0; r < kRows && first + block + r < end; r++) {
          uint16_t* out = job.out + (first + block + r) * job.n + n;
          for (size_t j = 0; j < std::min(kWidth, job.n - n); j++) {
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
  const auto rows = [kernel = choose(instruction_set), &job](size_t first, size_t end) {
    const FlushToZero flushing;
    kernel(job, first, end);
  };
  const size_t share = std::max<size_t>(32, (job.m + threads - 1) / threads);
  std::vector<std::future<void>> others;
  for (size_t first = share; first < job.m; first += share) {
    others.push_back(std::async(rows, first, std::min(job.m, first + share)));
  }
  rows(0, std::min(job.m, share));
  for (auto& other : others) other.get();
}

}  // namespace zynq
