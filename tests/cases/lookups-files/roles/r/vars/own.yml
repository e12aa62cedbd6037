from: role
