// Quants widened to 16 bits, for instruction sets with no four-byte dot product.
//
// x86's vpmaddubsw would saturate on full-range bytes, and the sign shuffling that avoids this
// takes as many instructions as the wider product does.
#pragma once

namespace mezzotint::ISA {

using Quant = int16_t;
constexpr int kQuantOffset = 0;

inline void store_quants(Quant* to, Ints x) { store_shorts(to, x); }
inline Ints dot(Ints sum, Ints a, Ints b) { return dot_pairs(sum, a, b); }

}  // namespace mezzotint::ISA
