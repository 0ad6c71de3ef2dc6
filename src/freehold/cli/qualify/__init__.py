"""`freehold model qualify`: measures of a model alone, and household jobs for the default agent."""
