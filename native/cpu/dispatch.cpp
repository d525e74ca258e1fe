#include "cpu/dispatch.h"

namespace mezzotint {

// clang-format off
namespace scalar { extern const Kernels kKernels; }
namespace avx2 { extern const Kernels kKernels; }
namespace avx512 { extern const Kernels kKernels; }
namespace avx512_vnni { extern const Kernels kKernels; }
// clang-format on

std::vector<InstructionSet> usable_instruction_sets() {
  std::vector<InstructionSet> usable{{"scalar", &scalar::kKernels}};
#ifdef __x86_64__
  // Every processor with AVX2 and FMA also has F16C, which not all compilers can ask for.
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  const bool has_vnni = has_avx512 && __builtin_cpu_supports("avx512vnni");
  if (has_avx2) usable.push_back({"avx2", &avx2::kKernels});
  if (has_avx512) usable.push_back({"avx512", &avx512::kKernels});
  if (has_vnni) usable.push_back({"avx512_vnni", &avx512_vnni::kKernels});
#endif
  return usable;
}

}  // namespace mezzotint
