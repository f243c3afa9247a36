"""A Mac as a workstation. Only `native` calls Apple's libraries, so the rest can be tested on any POSIX system."""
