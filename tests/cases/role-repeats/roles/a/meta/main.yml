dependencies: [base, again]
