"""What calls to models cost, and the caps on it."""
