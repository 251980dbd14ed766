"""Lets pytest grade a lesson notebook."""
