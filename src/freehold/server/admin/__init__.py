"""The routes that only admins can use."""
