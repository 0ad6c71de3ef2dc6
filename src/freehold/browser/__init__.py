"""A real browser, with each person's own profile."""
