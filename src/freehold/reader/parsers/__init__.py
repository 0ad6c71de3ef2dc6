"""The parsers, which run in the sandbox. They import nothing from the rest of Freehold.

A format's module has a function `read(content, job)` that yields the file's parts in order.
"""
