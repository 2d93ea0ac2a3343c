"""From the input matrix to scaled features without gaps."""
