@id("no-destroy-in-production")
@reason("Nothing in production is destroyed or replaced.")
forbid (principal, action in [Action::"destroy", Action::"replace"], resource)
when { resource.groups.contains("production") };
