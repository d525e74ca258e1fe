// Kernels for ARM with the dot-product extension.
#define ISA neon_dot

#include "cpu/neon/vector.h"

namespace mezzotint::ISA {

inline Ints dot(Ints sum, Ints a, Ints b) {
  return vdotq_s32(sum, vreinterpretq_s8_s32(a), vreinterpretq_s8_s32(b));
}

}  // namespace mezzotint::ISA

#include "cpu/kernels/table.h"
