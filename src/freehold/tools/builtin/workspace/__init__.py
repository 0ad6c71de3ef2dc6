"""Tools that work on files and run programs in the workspace."""
