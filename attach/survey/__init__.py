"""Looks through a running target for paths that could give labels. It stops nothing, and keeps no value."""
