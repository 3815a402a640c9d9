"""`python -m convlens`."""

from convlens.cli import main

raise SystemExit(main())
