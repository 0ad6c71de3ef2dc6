"""Machines with homes of their own: how they get the keys, and how workspaces reach them."""
