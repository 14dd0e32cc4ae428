"""`moot doctor`: a short trial of each part of a run, on the hardware that the run would use."""
