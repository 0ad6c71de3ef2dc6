"""The routes under `/api` that any signed-in person can use."""
