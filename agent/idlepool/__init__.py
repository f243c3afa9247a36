"""idlepool: batch jobs on idle workstations. Only `idlepool.classad` and the command line are public."""
