"""How a function becomes public, and a command. Nothing here imports anything heavy."""
