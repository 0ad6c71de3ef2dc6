"""The commands and helpers that a sandbox gets as `dockit`. They import no part of Freehold."""
