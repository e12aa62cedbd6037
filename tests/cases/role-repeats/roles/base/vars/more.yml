extra: -more
