"""Thin commands: parse, call one workflow, print."""
