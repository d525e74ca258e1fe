"""The tuned backend, on the C++ core."""
