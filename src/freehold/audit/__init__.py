"""Explains afterwards what runs did, from the ledger alone."""
