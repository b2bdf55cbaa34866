"""The one loop, evaluation and trackers. Private: use the functions of `rlctl`."""
