"""The client of the C helper, which alone stops threads: its commands, and decoding what it sends back."""
