"""What the model reads: ids, feedback, sessions, the catalogue and its counts."""
