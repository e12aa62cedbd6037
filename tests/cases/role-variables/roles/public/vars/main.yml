{public_var: public, by_role: public}
