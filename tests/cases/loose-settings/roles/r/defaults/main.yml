{merged: {default: 1}, of_role: 1}
