@id("change-window")
@reason("Production changes from Monday to Thursday, 9:00 to 17:00 in Berlin, or else with two approvals.")
@zone("Europe/Berlin")
forbid (principal, action, resource is Change)
when { resource.groups.contains("production") }
unless {
    ["monday", "tuesday", "wednesday", "thursday"].contains(context.weekday) && context.hour >= 9 && context.hour < 17
}
unless { context.approvals >= 2 };
