#define ISA avx512
#define LANES 16
#include "imax/products_panel.h"
