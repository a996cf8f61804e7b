"""Reading labels as people have them: any layout becomes `Statements`, and those a `LabelFile`."""
