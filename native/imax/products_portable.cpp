#define ISA portable
#define LANES 4
#include "imax/products_panel.h"
