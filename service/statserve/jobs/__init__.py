"""The queue, progress and cancellation. It runs batches on an Executor, and knows no statistics."""
