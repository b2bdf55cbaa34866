"""What agents keep of their steps, and the batches that they learn from. Private."""
