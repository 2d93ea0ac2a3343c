"""Numba kernels over plain arrays. They check nothing: `nearkin.search` validates their input."""
