"""Turns the command line and the environment into checked arguments: the commands, their flags, and their values."""
