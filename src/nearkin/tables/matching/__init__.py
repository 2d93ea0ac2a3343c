"""Give each row of one table its nearest rows of another."""
