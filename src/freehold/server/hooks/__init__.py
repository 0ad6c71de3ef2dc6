"""The routes that other services call without an account's key."""
