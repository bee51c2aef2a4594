import sys

from axfuse._cli import main

sys.exit(main())
