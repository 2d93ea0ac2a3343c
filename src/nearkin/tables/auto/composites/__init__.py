"""From words, tags and embeddings to a few numbers that the rest of the model can use."""
