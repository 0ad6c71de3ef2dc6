"""A chat's working folder, and the sandbox in which its commands run."""
