"""The queue, progress and cancellation. It runs batches on a pool of processes, and knows no statistics."""
