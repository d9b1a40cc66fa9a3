"""Reads a sweep file into one plan."""
