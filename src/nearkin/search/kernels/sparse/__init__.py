"""Search sparse rows. docs/sparse.md has the method and its proofs."""
