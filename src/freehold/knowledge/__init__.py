"""Searchable documents, in collections."""
