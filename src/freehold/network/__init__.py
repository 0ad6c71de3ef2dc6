"""Guards on connections to addresses that the operator did not choose, and helpers for HTTP."""
