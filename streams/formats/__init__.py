"""Decodes records of every supported format into typed readings."""
