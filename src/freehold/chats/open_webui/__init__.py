"""Importing the chats that Open WebUI has exported."""
