"""How a search runs: threads, jobs, progress, memory and the cache of machine code."""
