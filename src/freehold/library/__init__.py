"""The library of original files: their records, and the stores that hold their bytes."""
