{imported_var: imported, call_var: imported}
