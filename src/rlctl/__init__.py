"""Off-policy reinforcement learning: plain torch agents at the speed of C++."""
