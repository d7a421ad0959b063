"""What Spark's tasks compute, on NumPy and Arrow columns."""
