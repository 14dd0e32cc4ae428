"""T5 as a classifier of authors."""
