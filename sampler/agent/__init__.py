"""Running unattended: the agent, its HTTP server, and scheduled snapshots."""
