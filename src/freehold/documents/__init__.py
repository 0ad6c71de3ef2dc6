"""Make slides, documents, sheets and diagrams in the sandbox."""
