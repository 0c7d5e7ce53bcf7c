"""Typed readings, and the rules for what in a record is a time, a key, a field or text."""
