{private_var: private, call_var: private}
