{by_included: included, by_fact: included, by_task: included}
