"""What can be learned of the rows before there is a model."""
