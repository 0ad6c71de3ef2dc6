"""Messages that Freehold sends to people and to other programs."""
