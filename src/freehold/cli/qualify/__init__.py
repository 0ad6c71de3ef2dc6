"""`freehold model qualify`: measure a model alone, and give household jobs to the default agent."""
