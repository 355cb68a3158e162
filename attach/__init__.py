"""What is that process doing now? Reads another process's threads, frames and labels."""
