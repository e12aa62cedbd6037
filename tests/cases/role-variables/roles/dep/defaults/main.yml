{by_default: dep, dep_default: dep}
