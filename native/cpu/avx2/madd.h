// Integer products on x86 without VNNI, for either width of vector.
#pragma once

namespace mezzotint::ISA {

// In assembly, or the compiler regroups the additions and spills the tile.
inline Ints dot_pairs(Ints sum, Ints a, Ints b) {
  Ints products;
  asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sum), "=&v"(products) : "v"(a), "v"(b));
  return sum;
}

}  // namespace mezzotint::ISA

#include "cpu/kernels/short_quants.h"
