"""The `freehold` command and its subcommands."""
