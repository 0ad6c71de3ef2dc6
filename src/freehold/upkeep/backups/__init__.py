"""Write, check and restore a backup of a whole installation."""
