"""Runs and sweeps as one offline page: `report`."""
