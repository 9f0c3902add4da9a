"""`python -m zgeno`."""

from zgeno.cli.main import main

main()
