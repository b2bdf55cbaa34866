"""What all agents share: base classes, settings, the roster, and saving. Private."""
