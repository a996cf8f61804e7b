"""What a study asks about: attributes, sets of classes, and kinds of personal information."""
