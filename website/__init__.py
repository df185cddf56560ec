"""What builds the documentation site beyond mkdocs itself. None of it is in the wheel."""
