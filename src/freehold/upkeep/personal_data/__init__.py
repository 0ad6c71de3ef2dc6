"""What belongs to each person: its export, its erasure, its retention and its data class."""
