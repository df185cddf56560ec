"""From plugins and rows to a finished fit: defaults, checks, the model and its file."""
