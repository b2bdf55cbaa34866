"""A run on disk: its folder, its checkpoints, and the agents built from them. Private."""
