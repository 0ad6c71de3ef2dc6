"""Build slide decks from Markdown outlines, and check them."""
