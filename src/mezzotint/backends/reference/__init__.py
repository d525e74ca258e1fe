"""The plain NumPy backend, which defines every operation."""
