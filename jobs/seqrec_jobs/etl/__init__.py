"""The Spark stages."""
