"""The kinds of run other than an agent's loop, and the table of all kinds."""
