"""Settings, presets, the run folder and checkpoints. Private."""
