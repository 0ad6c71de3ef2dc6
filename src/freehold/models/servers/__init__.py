"""Servers whose models are all offered: finding them, and keeping their lists."""
