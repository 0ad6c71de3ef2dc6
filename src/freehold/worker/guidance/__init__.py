"""What Freehold does to get a job done by a small model, and to keep any model honest."""
