"""The kinds of run other than an agent's loop, and the choice among all kinds."""
