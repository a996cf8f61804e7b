"""What a model is asked about an attribute. The built-in prompts are files like a user's own."""
