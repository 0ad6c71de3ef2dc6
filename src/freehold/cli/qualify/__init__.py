"""`freehold model qualify`. It is a client of the API, so grants, caps and the ledger apply."""
