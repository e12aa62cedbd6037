one: 1
word: bc
numbers: [1, 20]
deep: {word: abc}
