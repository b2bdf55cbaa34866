"""Policies outside training, and their files. Private: use the functions of `rlctl`."""
