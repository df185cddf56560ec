"""Update rules that a user names. The default one is in `solver`."""
