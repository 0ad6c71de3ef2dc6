"""The language models: which there are, which one a request goes to, and how it is sent."""
