"""A small set of operations, the builder, and passes over graphs."""
