"""Bringing users' images, labels and votes into a study, in the forms that they have them."""
