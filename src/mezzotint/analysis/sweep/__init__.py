"""Estimating many designs of a device: `explore`."""
