#define ISA avx2
#define LANES 8
#include "imax/products_panel.h"
