"""What a study has written images into, and taking a held image back out of each."""
