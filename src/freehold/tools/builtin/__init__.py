"""The built-in tools. `tools/registry.py` finds every tool in this folder and its subfolders."""
