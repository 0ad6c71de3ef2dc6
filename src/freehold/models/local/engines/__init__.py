"""The processes that run profiles: how each engine is launched, and which are up."""
