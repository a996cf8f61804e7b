"""The parts of the report. Each turns an Analysis into a Section."""
