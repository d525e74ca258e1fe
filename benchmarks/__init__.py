"""mezzotint beside other engines. Run `python -m benchmarks.compare` or `benchmarks.parity`."""
