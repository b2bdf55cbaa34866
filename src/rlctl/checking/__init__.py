"""Tries an environment before training, and says what is wrong with it. Private."""
