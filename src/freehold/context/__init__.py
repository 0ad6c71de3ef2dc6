"""Build the prompt that a model is sent, and keep it within the model's window."""
