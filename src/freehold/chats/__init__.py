"""Chats: starting runs in them, and listing, showing, moving, importing and exporting them."""
