"""A lazy store of named tensors, and the recipes that give them types."""
