"""One attempt's files and processes, from fetching inputs to wiping scratch."""
