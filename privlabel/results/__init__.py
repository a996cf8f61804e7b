"""All that follows from a study. Exports, the report and reviews read it here, so that they cannot disagree."""
