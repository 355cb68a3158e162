"""Profiling with nobody watching: the agent, its flight recorder and HTTP server, and scheduled snapshots."""
