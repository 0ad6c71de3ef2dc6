"""The record of runs: their state, their status tables, and what viewers see of them."""
