"""Ways to run weights: endpoints and the embedded engine."""
