"""Ways of choosing cases, each with what is estimated from its verdicts."""
