{included: 1, merged: {b: 2}}
