//! Inventory, playbooks, roles, variables and settings, with source positions.
