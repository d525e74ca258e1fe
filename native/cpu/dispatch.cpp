#include "cpu/dispatch.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace mezzotint {

// clang-format off
namespace scalar { extern const Kernels kKernels; }
namespace avx2 { extern const Kernels kKernels; }
namespace avx2_vnni { extern const Kernels kKernels; }
namespace avx512 { extern const Kernels kKernels; }
namespace avx512_vnni { extern const Kernels kKernels; }
namespace neon { extern const Kernels kKernels; }
namespace neon_dot { extern const Kernels kKernels; }
// clang-format on

std::vector<InstructionSet> usable_instruction_sets() {
  std::vector<InstructionSet> usable{{"scalar", &scalar::kKernels}};
#if defined(__x86_64__)
  // Every processor with AVX2 and FMA also has F16C, which not all compilers can ask for.
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  unsigned features = 0, unused = 0;
  __get_cpuid_count(7, 1, &features, &unused, &unused, &unused);
  const bool has_avx2_vnni = has_avx2 && (features & bit_AVXVNNI);
  const bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  const bool has_avx512_vnni = has_avx512 && __builtin_cpu_supports("avx512vnni");
  if (has_avx2) usable.push_back({"avx2", &avx2::kKernels});
  if (has_avx2_vnni) usable.push_back({"avx2_vnni", &avx2_vnni::kKernels});
  if (has_avx512) usable.push_back({"avx512", &avx512::kKernels});
  if (has_avx512_vnni) usable.push_back({"avx512_vnni", &avx512_vnni::kKernels});
#elif defined(__aarch64__)
  usable.push_back({"neon", &neon::kKernels});
#ifdef __linux__
  if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) usable.push_back({"neon_dot", &neon_dot::kKernels});
#endif
#endif
  return usable;
}

}  // namespace mezzotint
