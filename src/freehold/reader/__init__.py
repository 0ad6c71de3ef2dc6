"""Read files of every format as text, for chats, knowledge, the web and previews."""
