"""Readers of file formats. Each loads its library only for a file in its format."""
