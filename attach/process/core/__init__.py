"""A process as its core file shows it. The file is untrusted, and is read only where it is needed."""
