"""Optimised programs against the unfused reference kernels, on edge values. See __main__.py."""
