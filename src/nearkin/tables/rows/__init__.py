"""Training rows that cannot be taken at face value: copies, large ties and mistyped targets."""
