"""Scoring models on sessions that they have not seen."""
