"""Builds the commands from the public functions: parse, call one, print."""
