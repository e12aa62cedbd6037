{by_file: file, by_role: file}
