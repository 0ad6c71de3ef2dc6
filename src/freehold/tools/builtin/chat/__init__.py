"""Tools that concern the chat itself and the person in it."""
