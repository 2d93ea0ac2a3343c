"""What kernels are written in: pointers, explicit vectors and byte instructions."""
