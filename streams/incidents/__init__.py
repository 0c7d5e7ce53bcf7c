"""A whole fleet's incidents: which are open, and which belong to one storm."""
