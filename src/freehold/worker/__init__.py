"""Works on runs: the loop, the requests to models, and the executors that hand out the work."""
