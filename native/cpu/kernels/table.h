// Every kernel, compiled once for each instruction set in a namespace of its own.
//
// The including file names that namespace with the macro ISA, and first defines in it:
//   kLanes, Floats, Ints        vectors of 32-bit lanes
//   kTileRows, kTileVectors     the sums that a product keeps in registers
//   splat, multiply_add, largest_lane, sum_of_lanes, transpose
//   from_half, to_half, load_halves
//   Quant, kQuantOffset, store_quants, dot
//                               dot(sum, a, b) adds to each lane the products of the Quants in it;
//                               the activations `a` have had kQuantOffset added
//
// Kernels use no template from the standard library, since its instances would be shared.
#pragma once

#include "cpu/kernels/attention.h"
#include "cpu/kernels/convolution.h"
#include "cpu/kernels/elementwise.h"
#include "cpu/kernels/norms.h"
#include "cpu/kernels/recode.h"

namespace mezzotint::ISA {

extern const Kernels kKernels{convolution, elementwise, group_statistics,
                              layer_norm,  attention,   recode};

}  // namespace mezzotint::ISA
