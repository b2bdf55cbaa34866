"""From what users type and save to one checked config. Private."""
