"""Files and built-in systems, as rows of motion."""
