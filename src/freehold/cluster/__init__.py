"""Several processes on one database: who is alive, and how they tell each other things."""
