"""Living with a model: why it answers as it does, whether its inputs have moved, and when to replace it."""
