//! Python's regular expressions, shell words and wildcards, for the controller and the worker alike.
