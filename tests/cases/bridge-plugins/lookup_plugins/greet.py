from ansible.plugins.lookup import LookupBase


class LookupModule(LookupBase):
    def run(self, terms, variables=None, **options):
        word = options.get("word") or self._templar.template(variables["word"])
        return [f"{word} {term}" for term in terms]
