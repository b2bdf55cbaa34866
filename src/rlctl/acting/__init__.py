"""From an observation to an action: policies, their runner, and exploration. Private."""
