"""Search, rank, gate and render."""
