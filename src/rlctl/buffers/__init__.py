"""Replay buffers in C++."""
