"""Tools that hand work to another agent or model."""
