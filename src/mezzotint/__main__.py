"""`python -m mezzotint`."""

from mezzotint.cli.main import main

main()
