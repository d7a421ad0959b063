"""Arrays, threads, memory and worker processes."""
