"""Runs Ansible's modules and plugins for Aplomb, with the ansible-core that the user has installed."""
