"""Plans, which fix how a graph runs, and Timelines, which say how long it took."""
