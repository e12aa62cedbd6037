from: files
