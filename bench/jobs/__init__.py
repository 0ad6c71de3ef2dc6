"""The household jobs of `freehold model qualify`, in Freehold and in two other harnesses."""
