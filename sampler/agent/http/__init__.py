"""The agent's HTTP server: connections, access control, routes and metrics."""
