"""Wide rows with structure: a projection onto their main axes screens the exact search."""
