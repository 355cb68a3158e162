"""Uploading profiles: the spool in which they wait, the rules for retries, and a module for each backend."""
