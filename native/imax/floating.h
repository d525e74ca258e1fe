// The array's single-precision multiply-add, as its circuit computes it.
#pragma once

#include <cstdint>

namespace mezzotint::imax {

// a + b * c on bit patterns. It truncates, and does so on the product's two carry-save terms
// separately, so the result depends on which factor is `c`.
uint32_t multiply_add(uint32_t a, uint32_t b, uint32_t c);

}  // namespace mezzotint::imax
