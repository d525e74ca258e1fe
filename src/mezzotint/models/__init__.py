"""Each network as a function from its config to a graph."""
