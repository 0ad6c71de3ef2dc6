"""Make draw.io diagrams from Graphviz sources, and read, check and draw them."""
