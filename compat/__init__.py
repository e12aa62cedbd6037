"""Runs other people's content under Aplomb, and prints the tables of docs/compatibility.md."""
