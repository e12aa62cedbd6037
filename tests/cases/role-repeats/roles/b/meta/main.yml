dependencies: [base, again, {role: base, n: 2}]
