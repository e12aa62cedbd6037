argument_specs:
  main:
    short_description: A role
    options:
      number: {type: int, required: true}
      mode: {choices: [a, b], default: a}
      names: {type: list, elements: str}
      deep:
        type: dict
        options:
          flag: {type: bool, required: true}
