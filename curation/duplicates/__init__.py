"""Finding copies of an image: perceptual hashes propose, and aligned pixels confirm."""
