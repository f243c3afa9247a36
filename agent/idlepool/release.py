"""Kept here, since asking the package's metadata would cost the agent a megabyte."""

VERSION = "0.1.0"
