"""Folded text: `root;...;leaf COUNT`, a line for each stack."""
