"""A graph that any device estimates in a moment."""

from mezzotint import Builder

# 64 rows through a 3x3 convolution of 32 channels, and through a linear layer of 32 to 256.
CONV_MULTIPLY_ADDS, LINEAR_MULTIPLY_ADDS = 64 * 9 * 32 * 32, 64 * 32 * 256


def small_network(stage="net", layer="wide"):
    g = Builder(stage)
    x = g.conv("conv", g.input("x", 8, 8, 32), 32, kernel=3)
    return g.finish(g.linear(layer, g.silu(x), 256))
