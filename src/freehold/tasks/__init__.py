"""Supervised tasks: chats with a slot, a checkout, a return address and a review state."""
