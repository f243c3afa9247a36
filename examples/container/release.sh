#!/bin/sh
# Whatever the workstation runs, the system that the job sees is the image's.
. /etc/os-release
echo "This job ran on $PRETTY_NAME, in $PWD."
