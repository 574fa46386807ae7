import sys

from datakiln.cli import main

sys.exit(main())
