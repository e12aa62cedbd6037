"""Builds the release files, and tries them as a user would."""
