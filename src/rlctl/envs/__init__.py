"""Building and stepping environments. Private."""
