"""What every other part needs: the study, the taxonomy, images, tables and errors."""
