"""Uploads: the spool in which they wait, and a module for each backend."""
