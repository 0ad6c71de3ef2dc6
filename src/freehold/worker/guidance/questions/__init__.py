"""The short questions that a small model is asked apart from the chat."""
