"""A gated dataset of subjects, for measuring what models disclose about people."""
