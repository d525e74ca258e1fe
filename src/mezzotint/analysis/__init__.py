"""Questions about a device: its time, its evidence, and its sources."""
