"""Finding what to paint over, looking at the result again, and writing covered photos."""
