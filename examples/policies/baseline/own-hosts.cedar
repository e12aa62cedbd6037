@id("own-hosts")
@reason("The host is another tenant's. Ask for a share.")
forbid (principal, action, resource is Change)
when { resource.foreign };
