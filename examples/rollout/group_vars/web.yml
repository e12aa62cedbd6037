release: 1
# Set this to 500 to see a rollout stop: `nginx -t` finds nothing wrong with it.
status: 200
