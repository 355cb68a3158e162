"""The command line's grammar: subcommands, flags, their values, and flags from the environment."""
