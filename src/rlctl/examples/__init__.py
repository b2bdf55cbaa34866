"""Business tasks to train on, or to copy and change. Each file stands alone, with its own rule."""
