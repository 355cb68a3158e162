"""The store: a private directory of profiles, their names, and choosing among them."""
