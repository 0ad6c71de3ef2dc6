"""Files of every format as text, for chats, knowledge, the web and previews alike."""
