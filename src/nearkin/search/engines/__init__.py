"""What answers a search over one fixed set of rows: dense, sparse, GPU or precomputed."""
