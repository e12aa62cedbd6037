from: vars
