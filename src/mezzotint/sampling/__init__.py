"""Noise, schedules and samplers: NumPy arrays in, arrays out.

This folder also runs on boards, so it keeps to Python 3.10 and NumPy 1.x, imports nothing else of
mezzotint, and reports a user's mistake as a ValueError.
"""
