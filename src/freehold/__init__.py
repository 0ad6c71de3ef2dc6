"""Models propose, policy decides, one gateway executes, a ledger records."""
