"""Sampling over time: a session, the processes that it follows, and the ring and totals that keep its samples."""
