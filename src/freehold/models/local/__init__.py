"""Models that Freehold itself downloads and starts."""
