"""`python -m gradfit`."""

from gradfit.cli import main

main()
