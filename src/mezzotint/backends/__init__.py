"""What lowers graphs to plans and runs them."""
