"""What `rlctl benchmark` measures. Private."""
