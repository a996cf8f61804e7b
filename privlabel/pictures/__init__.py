"""Loading and encoding images, and the three relations between them, which `relations.py` defines."""
