"""How a search runs: threads, jobs, progress and memory."""
