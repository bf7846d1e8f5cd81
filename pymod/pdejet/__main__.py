import sys

from pdejet.cli import main

sys.exit(main())
