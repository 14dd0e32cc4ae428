"""One module for each entry of the table of stages."""
