"""The tools that models call, and the gateway through which every call passes."""
