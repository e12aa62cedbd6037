{by_default: second, second_default: second}
