"""The ways of choosing cases for review, each with what its verdicts can estimate."""
