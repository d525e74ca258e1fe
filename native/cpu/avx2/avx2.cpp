// Kernels for AVX2 with FMA.
#define ISA avx2

#include "cpu/avx2/vector.h"

#include "cpu/avx2/madd.h"

#include "cpu/kernels/table.h"
