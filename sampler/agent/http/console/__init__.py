"""The console that a browser gets above a profile: the agent's state, a chart of the store, and the ways to a view."""
