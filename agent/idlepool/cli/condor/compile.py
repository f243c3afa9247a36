"""condor_compile."""

from copy import copy

from idlepool.cli.compile import compile

condor_compile = copy(compile)
condor_compile.context_settings = {**compile.context_settings, "help_option_names": ["-help", "--help"]}
