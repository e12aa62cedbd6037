merged: {inventory: 1, deep: {a: 1}}
