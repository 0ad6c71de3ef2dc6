"""Images and speech."""
