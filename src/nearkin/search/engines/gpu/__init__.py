"""Exact search on an NVIDIA GPU, with PyTorch and Triton. docs/gpu.md describes the method."""
