"""Each whole path, tried. `freehold doctor` and the status page share these."""
