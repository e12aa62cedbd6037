//! Ansible Vault and the masking of secrets in output.
