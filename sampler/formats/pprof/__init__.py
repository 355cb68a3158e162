"""pprof: writing it, reading it from any producer, and the digest that a stored profile begins with."""
