"""The pool's web page: its files, the browsers that are signed in, and the data of its views."""
