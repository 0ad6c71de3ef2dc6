"""The health checks of `freehold doctor` and the status page. `listing.py` names them all."""
