// Kernels for any 64-bit ARM processor, such as the Cortex-A72.
#define ISA neon

#include "cpu/neon/vector.h"

namespace mezzotint::ISA {

// Activations lie within +-127, so two products fit 16 bits.
inline Ints dot(Ints sum, Ints a, Ints b) {
  const int8x16_t x = vreinterpretq_s8_s32(a), y = vreinterpretq_s8_s32(b);
  const int16x8_t low = vmull_s8(vget_low_s8(x), vget_low_s8(y));
  return vpadalq_s16(sum, vpaddq_s16(low, vmull_high_s8(x, y)));
}

}  // namespace mezzotint::ISA

#include "cpu/kernels/table.h"
