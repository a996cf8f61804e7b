"""Zero-shot labelling, and statistics that compare models with people and each other."""
