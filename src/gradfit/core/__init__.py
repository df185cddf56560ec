"""Hook specs, composition, the pass over the rows and the loop. Imports no other layer."""
