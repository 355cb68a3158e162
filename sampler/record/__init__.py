"""Sampling over time: a session, the processes that it follows, and the recorder that keeps their samples."""
