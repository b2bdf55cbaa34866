"""Sweeps, statistics and plots. Private."""
