@id("paths-per-team")
@reason("A team writes only in its own folders.")
forbid (principal, action, resource is Change)
when { resource.tenant != "platform" && resource.path != "" }
unless {
    resource.tenant == "payments" && (resource.path == "/srv/payments" || resource.path like "/srv/payments/*") ||
    resource.tenant == "search" && (resource.path == "/srv/search" || resource.path like "/srv/search/*")
};
