"""The agent's HTTP server, and what it serves."""
