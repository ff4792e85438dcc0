"""Cancellation, the memory budget, threads and child processes."""
