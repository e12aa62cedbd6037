class FilterModule:
    def filters(self):
        return {
            "wrap": lambda text, left="(", right=")": f"{left}{text}{right}",
            "same": lambda value: value,
            "basename": lambda path: "replaced",
            "fails": lambda value: 1 / 0,
        }

    unrelated = {"upper": 1, "dirname": 2}
