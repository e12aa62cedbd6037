{by_role: second, second_var: second}
