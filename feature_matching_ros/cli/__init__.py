"""The `feature-matching` command: a file for each subcommand."""
