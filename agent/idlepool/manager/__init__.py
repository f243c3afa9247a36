"""The central manager: collector, negotiator, schedd and file store behind one TLS port."""
