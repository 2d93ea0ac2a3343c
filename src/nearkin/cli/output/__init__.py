"""Where a command's results, remarks, errors and progress go."""
