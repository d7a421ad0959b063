"""The only code that uses Spark."""
