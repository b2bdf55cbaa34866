"""The recorded step."""
