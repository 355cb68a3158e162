"""A module for each subcommand, with `run(arguments) -> int`: it calls the library, and prints."""
