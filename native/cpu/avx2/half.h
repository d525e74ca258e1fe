// IEEE half precision through F16C.
#pragma once

#include <immintrin.h>

#include <cstdint>

namespace mezzotint::ISA {

inline float from_half(uint16_t half) { return _cvtsh_ss(half); }
inline uint16_t to_half(float x) { return _cvtss_sh(x, _MM_FROUND_TO_NEAREST_INT); }

}  // namespace mezzotint::ISA
