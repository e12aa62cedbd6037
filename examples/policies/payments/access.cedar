@id("seniors-approve")
@reason("Only the group seniors approves plans.")
forbid (principal, action == Action::"approve", resource)
unless { principal.groups.contains("seniors") };

@id("no-playbooks-on-databases")
@reason("Databases take only checks and reconciles.")
forbid (principal, action == Action::"send", resource)
when { resource.playbook != "" && resource.host like "db*" };
