class TestModule:
    def tests(self):
        return {"longer": lambda text, than: len(text) > than}
