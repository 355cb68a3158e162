"""Events that an application records itself, and reading them from outside."""
