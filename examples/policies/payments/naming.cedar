@id("account-names")
@reason("Our accounts and groups begin with pay-.")
forbid (principal, action == Action::"create", resource)
when { ["user", "group"].contains(resource.kind) }
unless { resource.name like "pay-*" };
