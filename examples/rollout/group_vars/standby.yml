# The standby stays a release behind.
release: 0
status: 200
