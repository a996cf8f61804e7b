"""Whatever looks at the images: models that vote, and encoders."""
