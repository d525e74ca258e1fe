// Kernels for AVX-512 without VNNI.
#define ISA avx512

#include "cpu/avx512/vector.h"

#include "cpu/avx2/madd.h"

#include "cpu/kernels/table.h"
