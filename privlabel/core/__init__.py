"""What every other part needs: the taxonomy, tables, errors, and declaring a command."""
