"""The services to which messages go, one in each file."""
