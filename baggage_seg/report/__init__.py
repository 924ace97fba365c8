"""JSON records and pictures."""
