"""The routes for files, documents, memories and skills."""
