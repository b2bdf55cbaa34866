"""Networks and observation encoders. Private."""
